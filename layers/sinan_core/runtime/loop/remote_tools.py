"""Tools of the remote MCP servers that the catalog names."""

from __future__ import annotations

import asyncio
from typing import Any

from agents import Agent
from agents.mcp import MCPServerStreamableHttp, MCPUtil

from sinan_core.catalog.resolved import ResolvedTool, ToolPolicy
from sinan_core.errors import RunError, RunErrorKind
from sinan_core.runtime.loop.scope import RunScope
from sinan_core.runtime.providers import required_variable


async def remote_tools(run: RunScope, name: str, agent: Agent[Any]) -> list[ResolvedTool]:
    """Connects for the rest of this attempt."""
    config = run.dependencies.catalog.remote_mcp_servers[name]
    headers = {}
    if config.token_secret:
        headers["Authorization"] = f"Bearer {await run.dependencies.providers.secret(config.token_secret)}"
    elif config.token_env:
        headers["Authorization"] = f"Bearer {required_variable(config.token_env)}"
    server = MCPServerStreamableHttp(
        {"url": config.url, "headers": headers, "timeout": config.timeout},
        name=name,
        client_session_timeout_seconds=config.timeout,
    )
    listed: asyncio.Future[list[Any]] = asyncio.get_running_loop().create_future()
    finished = asyncio.Event()

    async def hold() -> None:  # an MCP session must be left by the task that entered it
        async with server:
            listed.set_result(await MCPUtil.get_function_tools(server, False, run.context, agent))
            await finished.wait()

    async def disconnect() -> None:
        finished.set()
        if not listed.done():
            holder.cancel()
        await asyncio.gather(holder, return_exceptions=True)

    holder = asyncio.create_task(hold())
    run.connections.push_async_callback(disconnect)
    either: list[asyncio.Future[Any]] = [listed, holder]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if not listed.done():
        cause = None if holder.cancelled() else holder.exception()
        raise RunError(RunErrorKind.PROVIDER_ERROR, f"The MCP server {name} could not be reached.") from cause
    offered, approval = listed.result(), config.needs_approval
    if not isinstance(approval, bool) and (unknown := set(approval) - {tool.name for tool in offered}):
        # The tool that was meant would otherwise run unapproved.
        message = f"needs_approval of the MCP server {name} names tools that it does not offer: {sorted(unknown)}."
        raise RunError(RunErrorKind.CATALOG_CHANGED, message)
    return [
        ResolvedTool(tool, ToolPolicy(approval if isinstance(approval, bool) else tool.name in approval))
        for tool in offered
        if config.tools is None or tool.name in config.tools
    ]
