"""What an application supplies to its MCP server."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any


class MCPContextFactory(ABC):
    """Makes the context of each tool call. `current_run()` has the verified caller and user in every method's call."""

    @abstractmethod
    async def create_context(self) -> Any:
        """A new context, for one call alone."""

    async def cleanup(self, context: Any) -> None:  # noqa: B027 (optional hook)
        """Release what the context holds. Runs after every call, whatever its outcome."""

    def get_resource_handlers(self) -> dict[str, Callable[..., Any]]:
        """Functions by URI or URI template. A function's parameters are its template's variables."""
        return {}

    def get_prompt_handlers(self) -> dict[str, Callable[..., Any]]:
        """Functions by prompt name. A function's parameters are the prompt's arguments."""
        return {}
