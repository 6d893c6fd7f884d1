"""The SDK's MCP servers: connecting to them for a run, their tools, and what really came of a call."""

from __future__ import annotations

import asyncio
import copy
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache, partial
from typing import Any

import httpx2
from agents import Agent, FunctionTool, RunContextWrapper, UserError, default_tool_error_function
from agents.mcp import MCPServer, MCPUtil, ToolFilterContext
from mcp import MCPError
from mcp_types import CONNECTION_CLOSED, INTERNAL_ERROR, INVALID_REQUEST, REQUEST_TIMEOUT, CallToolResult, TextContent

from sinan_core.plain_json import as_text
from sinan_core.sdk.callee import current_outcome
from sinan_core.user_code import call_on_loop

_LINK = "sinan_link"
_WITHOUT_AN_ANSWER = (CONNECTION_CLOSED, REQUEST_TIMEOUT, INTERNAL_ERROR, INVALID_REQUEST)
"""The MCP client also makes up the last two, as for a gateway's 504."""

log = logging.getLogger("sinan")
_certificates = cache(httpx2.create_ssl_context)
"""Loading them takes longer than a run does."""


class Link:
    """Watches a server object's calls and refusals."""

    def __init__(self, server: Any) -> None:
        self._server = server
        self.refusals = 0
        """How often the server has answered 401 or 403, which the MCP client does not pass on."""
        self._call_tool, server.call_tool = server.call_tool, self._watched_call
        server.max_retry_attempts = 0  # it would send a call again that may have taken effect

    @classmethod
    def to_open(cls, server: MCPServer) -> Link:
        """For a server that the user's program has connected, and goes on using."""
        if _LINK not in vars(server):
            vars(server)[_LINK] = cls(server)
        link: Link = vars(server)[_LINK]
        return link

    @classmethod
    def to_copy_of(cls, server: MCPServer) -> Link:
        """For one run, so that no two callers share a session and no two event loops a connection."""
        own: Any = copy.copy(server)
        if vars(own).pop(_LINK, None):
            del own.call_tool
        for name, value in vars(server).items():
            if isinstance(value, asyncio.Lock | AsyncExitStack):
                setattr(own, name, type(value)())
        link = cls(own)
        if isinstance(params := getattr(own, "params", None), dict) and "url" in params:
            factory = params.get("httpx_client_factory") or partial(httpx2.AsyncClient, verify=_certificates())
            own.params = {**params, "httpx_client_factory": partial(link._watched_client, factory)}
        return link

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        ready, finished = asyncio.get_running_loop().create_future(), asyncio.Event()

        async def hold() -> None:  # an MCP session must be left by the task that entered it
            try:
                await self._server.connect()
                ready.set_result(None)
                await finished.wait()
            finally:
                await self._server.cleanup()

        holder = asyncio.create_task(hold())
        try:
            await asyncio.wait([ready, holder], return_when=asyncio.FIRST_COMPLETED)
            if not ready.done():
                raise ConnectionError from None if holder.cancelled() else holder.exception()
            yield
        finally:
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
                outcome.error, outcome.is_unknown = "The tool's server did not answer.", True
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
