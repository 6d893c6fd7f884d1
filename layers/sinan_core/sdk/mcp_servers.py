"""The SDK's MCP servers: connecting to them for a run, their tools, and what really came of a call."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
from agents import Agent, FunctionTool, RunContextWrapper, UserError, default_tool_error_function
from agents.mcp import MCPServer, MCPUtil, ToolFilterContext
from mcp import MCPError
from mcp_types import CONNECTION_CLOSED, INTERNAL_ERROR, INVALID_REQUEST, REQUEST_TIMEOUT, CallToolResult, TextContent

from sinan_core.plain_json import as_text
from sinan_core.sdk.callee import current_outcome
from sinan_core.user_code import call_on_loop

_WITHOUT_AN_ANSWER = (CONNECTION_CLOSED, REQUEST_TIMEOUT, INTERNAL_ERROR, INVALID_REQUEST)
"""The MCP client also makes up the last two, as for a gateway's 504."""

log = logging.getLogger("sinan")


class Link:
    """Sinan's side of one server object, which it keeps on that object. Runs that overlap share its connection."""

    def __init__(self, server: Any) -> None:
        self._server = server
        self._users = 0
        self._holder: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[None]
        self._finished: asyncio.Event
        self.refusals = 0
        """How often the server has answered 401 or 403, which the MCP client does not pass on."""
        self._call_tool, server.call_tool = server.call_tool, self._watched_call
        server.max_retry_attempts = 0  # it would send a call again that may have taken effect
        if isinstance(params := getattr(server, "params", None), dict) and "url" in params:
            factory = params.get("httpx_client_factory") or httpx2.AsyncClient
            params["httpx_client_factory"] = partial(self._watched_client, factory)

    @classmethod
    def of(cls, server: MCPServer) -> Link:
        link: Link = vars(server).get("_sinan_link") or vars(server).setdefault("_sinan_link", cls(server))
        return link

    @asynccontextmanager
    async def connected(self, *, assume_open: bool) -> AsyncIterator[None]:
        """A connection that the user's program has opened is left to it. `assume_open` stands in for `session`."""
        if not self._users and self._holder:
            await asyncio.wait([self._holder])  # it is closing
        if not self._holder and getattr(self._server, "session", assume_open):
            yield
            return
        if not self._holder:
            self._ready, self._finished = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._holder = asyncio.create_task(self._hold())
        holder, ready, finished = self._holder, self._ready, self._finished
        self._users += 1
        try:
            either: list[asyncio.Future[None]] = [ready, holder]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not ready.done():
                raise ConnectionError from None if holder.cancelled() else holder.exception()
            yield
        finally:
            self._users -= 1
            if not self._users:
                finished.set()
                if not ready.done():
                    holder.cancel()
                await asyncio.gather(holder, return_exceptions=True)

    async def tools(self, context: RunContextWrapper[Any], agent: Agent[Any]) -> list[FunctionTool]:
        """Under the server's own names. A filter that is a function becomes each tool's `is_enabled`."""
        server, config = self._server, agent.mcp_config
        listed = await server.list_tools(context, agent)
        has_live_filter = callable(getattr(server, "tool_filter", None)) and server.cached_tools is not None
        tools = []
        for each in server.cached_tools if has_live_filter else listed:
            on_failure = config.get("failure_error_function", default_tool_error_function)
            tool = MCPUtil.to_function_tool(
                each, server, config.get("convert_schemas_to_strict", False), agent, on_failure
            )
            if has_live_filter:
                tool.is_enabled = partial(self._passes_filter, each)
            tools.append(tool)
        return tools

    def names_to_approve(self) -> list[str]:
        """The tools that the server object's own `require_approval` names, unless a filter may hide them."""
        policy = getattr(self._server, "_needs_approval_policy", None)
        is_complete = isinstance(policy, dict) and not getattr(self._server, "tool_filter", None)
        return [name for name, needed in dict(policy or {}).items() if needed] if is_complete else []

    async def _hold(self) -> None:
        """An MCP session must be left by the task that entered it."""
        try:
            await self._server.connect()
            self._ready.set_result(None)
            await self._finished.wait()
        finally:
            try:
                await self._server.cleanup()
            finally:
                self._holder = None

    async def _passes_filter(self, tool: Any, context: RunContextWrapper[Any], agent: Agent[Any]) -> bool:
        try:
            where = ToolFilterContext(context, agent, self._server.name)
            return bool(await call_on_loop(self._server.tool_filter, where, tool.model_copy(deep=True)))
        except Exception:
            log.error("An MCP tool filter raised", extra={"tool": tool.name})
            return False

    async def _watched_call(self, *args: Any, **options: Any) -> CallToolResult:
        outcome, refusals = current_outcome(), self.refusals
        try:
            result: CallToolResult = await self._call_tool(*args, **options)
        except BaseException as error:
            if outcome and self.refusals > refusals:
                outcome.error = "The tool's server did not accept this deployment's credentials. The call was not run."
            elif outcome and isinstance(error, MCPError) and error.code not in _WITHOUT_AN_ANSWER:
                outcome.error = error.message
            elif outcome and isinstance(error, UserError) and "missing required parameters" in error.message:
                outcome.error = f"Invalid arguments: {error.message.rpartition(': missing')[2].strip()} are missing."
            elif outcome:
                outcome.is_unknown = True
            raise
        if not outcome:
            return result
        if not result.content and result.structured_content is not None:
            result = result.model_copy(update={"content": [TextContent(text=as_text(result.structured_content))]})
        if result.is_error:
            texts = [part.text for part in result.content if isinstance(part, TextContent)]
            outcome.error, outcome.was_returned = "\n".join(texts) or "The tool reported a failure.", True
        return result

    def _watched_client(self, factory: Any, *args: Any, **options: Any) -> Any:
        async def note_refusal(response: httpx2.Response) -> None:
            self.refusals += response.status_code in (401, 403) and response.request.method == "POST"

        client = factory(*args, **{name: value for name, value in options.items() if value is not None})
        client.event_hooks["response"].append(note_refusal)
        return client
