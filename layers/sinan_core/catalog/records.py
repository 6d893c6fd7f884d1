"""Plain containers for tools and applications to pass around."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any


@dataclass
class ToolOutput:
    """A tool's result. With `success=False` or an `error`, it counts as a failed call."""

    success: bool
    data: Any = None
    error: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The fields that are set."""
        return _present({**vars(self), "metadata": self.metadata or None})


@dataclass
class ChatResponse:
    """A reply, in the shape that `chat()` returns."""

    success: bool
    response: Any = ""
    session_id: str = "default"
    tools_called: list[str] = field(default_factory=list)
    error: str | None = None
    usage: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        """The fields that are set."""
        return _present(vars(self))


@dataclass
class AgentContext:
    """A ready-made run context: a connection, its schema, filters, and what tools collect during the run.

    Data is copied on its way in, so that two runs whose contexts were made from the same values stay apart.
    """

    database_connector: Any = None
    schema: str = ""
    schema_data: dict[str, Any] | None = None
    query_results: list[Any] = field(default_factory=list)
    filters: dict[str, Any] | None = None
    discovered_data: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("schema_data", "query_results", "filters", "discovered_data"):
            setattr(self, name, deepcopy(getattr(self, name)))

    @property
    def has_data(self) -> bool:
        return bool(self.query_results)

    def add_query_result(self, result: Any) -> None:
        """Collect the rows under `data`. A result without a list there, such as an error, has none."""
        rows = result.get("data") if isinstance(result, dict) else None
        if isinstance(rows, list):
            self.query_results += deepcopy(rows)

    def add_discovered_item(self, key: str, value: Any) -> None:
        """Append to the list of findings under `key`, or replace a finding that is no list."""
        found, value = self.discovered_data.get(key, []), deepcopy(value)
        self.discovered_data[key] = [*found, value] if isinstance(found, list) else value

    def get_discovered_items(self, key: str) -> Any:
        return deepcopy(self.discovered_data.get(key))

    def clear_results(self) -> None:
        """Start afresh. Results that were read earlier keep their contents."""
        self.query_results, self.discovered_data = [], {}


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
