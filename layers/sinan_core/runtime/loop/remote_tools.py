"""Tools of the remote MCP servers that the catalog names."""

from __future__ import annotations

import asyncio
from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper
from agents.mcp import MCPServerStreamableHttp, MCPUtil

from sinan_core.errors import RunError, RunErrorKind
from sinan_core.runtime.loop.scope import RunState
from sinan_core.runtime.providers import read_secret, required_variable


async def remote_tools(run: RunState, name: str, agent: Agent[Any]) -> list[FunctionTool]:
    """Connects for the rest of this attempt."""
    config = run.builder.catalog.remote_mcp_servers[name]
    headers = {}
    if config.token_secret:
        headers["Authorization"] = f"Bearer {await read_secret(config.token_secret, run.providers.settings)}"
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
            listed.set_result(await MCPUtil.get_function_tools(server, False, RunContextWrapper(run.context), agent))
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
    tools = [tool for tool in listed.result() if config.tools is None or tool.name in config.tools]
    for tool in tools:
        approval = config.needs_approval
        tool.needs_approval = approval if isinstance(approval, bool) else tool.name in approval
    return tools
