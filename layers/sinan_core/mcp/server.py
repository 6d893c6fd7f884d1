"""The MCP library's server, with registered tools, a caller for every request, and failures kept private."""

import logging
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout, suppress
from functools import partial
from io import FileIO, TextIOWrapper
from typing import Any

from mcp import MCPError
from mcp.server.lowlevel.helper_types import ReadResourceContents
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import UnexpectedResourceError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, CallToolResult, GetPromptResult, InputRequiredResult, Tool
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.types import Receive, Scope, Send

from sinan_core.mcp.tool import ServedTool
from sinan_core.run_info import RunInfo, acting_as, current_run
from sinan_core.sdk.failures import log_fields
from sinan_core.types.users import Identity

log = logging.getLogger("sinan")

_RequestContext = Context[Any, Any] | None


def new_call(identity: Identity | None = None) -> AbstractContextManager[None]:
    """`current_run()` for one call: of this identity, else of the one already in force, else of `local`."""
    caller, user = (identity.caller, identity.user) if identity else ("local", None)
    if identity is None:
        with suppress(RuntimeError):
            caller, user = current_run().caller, current_run().user
    call_id = f"mcp_{secrets.token_hex(16)}"
    return acting_as(RunInfo(caller, run_id=call_id, session_id="", key=call_id, user=user))


class ToolServer(MCPServer[Any]):
    """`withheld` gives the reason for each tool that the configuration lists but that may not be served."""

    def __init__(self, name: str, served: dict[str, ServedTool], withheld: dict[str, str], **options: Any) -> None:
        super().__init__(name, **options)
        self._served = served
        self.withheld = withheld

    async def list_tools(self) -> list[Tool]:
        return [*(tool.listing for tool in self._served.values()), *await super().list_tools()]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: _RequestContext = None
    ) -> CallToolResult | InputRequiredResult:
        with new_call():
            if name in self._served:
                return await self._served[name].call(arguments)
            return await super().call_tool(name, arguments, context)

    async def read_resource(
        self, uri: Any, context: _RequestContext = None
    ) -> Iterable[ReadResourceContents] | InputRequiredResult:
        with new_call(), _private(UnexpectedResourceError, "resource"):
            return await super().read_resource(uri, context)

    async def get_prompt(
        self, name: str, arguments: dict[str, Any] | None = None, context: _RequestContext = None
    ) -> GetPromptResult | InputRequiredResult:
        listed = next((prompt for prompt in await self.list_prompts() if prompt.name == name), None)
        if listed is None:
            raise MCPError(INVALID_PARAMS, f"Unknown prompt: {name}")
        if missing := [a.name for a in listed.arguments or () if a.required and a.name not in (arguments or {})]:
            raise MCPError(INVALID_PARAMS, f"Missing required arguments: {', '.join(missing)}")
        with new_call(), _private(ValueError, "prompt"):
            return await super().get_prompt(name, arguments, context)

    async def run_stdio_async(self) -> None:
        # The library points descriptor 1 at standard error while it serves. What a tool left in Python's buffer
        # would still reach the client once the descriptor is put back, so standard output goes unbuffered.
        unbuffered = TextIOWrapper(FileIO(1, "w", closefd=False), errors="backslashreplace", write_through=True)
        with redirect_stdout(unbuffered) if sys.stdout is sys.__stdout__ else nullcontext():
            await super().run_stdio_async()

    def streamable_http_app(self, **options: Any) -> Starlette:
        """An app that answers at /mcp, or at the path it is mounted on. It is stateless and needs no lifespan.

        With `stateless_http=False` it is the MCP library's own app, whose lifespan must run.
        """
        stateless = options.pop("stateless_http", True)
        app = super().streamable_http_app(stateless_http=stateless, **options)
        return Starlette(routes=[Mount("", partial(self.answer, **options))]) if stateless else app

    async def answer(self, scope: Scope, receive: Receive, send: Send, **options: Any) -> None:
        """Serve one HTTP request, leaving no task behind it."""
        if scope["path"].removeprefix(scope.get("root_path", "")) in ("", "/"):
            scope = {**scope, "root_path": "", "path": options.get("streamable_http_path", "/mcp")}
        app = super().streamable_http_app(stateless_http=True, **options)  # a session manager runs only once
        async with self.session_manager.run():
            await app(scope, receive, send)


@contextmanager
def _private(crash: type[Exception], kind: str) -> Iterator[None]:
    """The library would log a handler's exception with its message, which can quote a customer's data."""
    try:
        yield
    except crash as error:
        call_id = current_run().run_id
        log.error(f"An MCP {kind} failed", extra={"run_id": call_id, **log_fields(error)})
        raise MCPError(INTERNAL_ERROR, f"The {kind} failed in call {call_id}.") from None
