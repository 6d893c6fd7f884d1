"""The tools of an agent's MCP servers, whether the catalog names a server or the SDK's agent holds it."""

from __future__ import annotations

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from agents import FunctionTool
from agents.mcp import MCPServer, MCPServerStreamableHttp

from sinan_core.catalog import RemoteMCPConfig
from sinan_core.catalog.resolved import ResolvedAgent, ResolvedTool, ToolPolicy
from sinan_core.errors import RunError, RunErrorKind
from sinan_core.runtime.journal.entries import RemoteNames
from sinan_core.runtime.journal.places import remote_names_key
from sinan_core.runtime.loop.scope import RunScope
from sinan_core.runtime.providers import required_variable
from sinan_core.sdk.failures import log_fields
from sinan_core.sdk.function_tools import not_called
from sinan_core.sdk.mcp_servers import Link
from sinan_core.stores.rows import digest

_MAX_NAME = 64

log = logging.getLogger("sinan")


class _Origin(NamedTuple):
    server: str
    tool: str


_Tools = dict[_Origin, ResolvedTool]


async def remote_tools(run: RunScope, agent: ResolvedAgent, taken: Collection[str]) -> list[ResolvedTool]:
    """Connects for the rest of this attempt. The tools get names that every provider takes and that are not `taken`."""
    servers = agent.sdk_agent.mcp_servers
    labels = [_label(server, servers[:number]) for number, server in enumerate(servers)]
    listings = [
        *(_of_own_server(run, agent, server, label) for server, label in zip(servers, labels, strict=True)),
        *(_of_named_server(run, agent, name) for name in agent.definition.remote_mcp_servers),
    ]
    tools: _Tools = {}
    for listing in await asyncio.gather(*listings, return_exceptions=True):
        if isinstance(listing, BaseException):
            raise listing
        tools |= listing
    names = _names(run, agent, tools, taken)
    for origin, tool in tools.items():
        tool.tool.name = names[origin]
    configs = run.dependencies.catalog.remote_mcp_servers
    away = [
        origin for origin in names if origin not in tools and getattr(configs.get(origin.server), "optional", False)
    ]
    return [*tools.values(), *(_away(names[origin], origin.server) for origin in away)]


async def _of_own_server(run: RunScope, agent: ResolvedAgent, server: MCPServer, label: str) -> _Tools:
    is_open = bool(getattr(server, "session", run.record.local))  # a program connects its own kind of server itself
    link = Link.to_open(server) if is_open else Link.to_copy_of(server)
    tools = await _listed(run, agent, link, label, connect=not is_open)
    _check_offered(label, link.names_to_approve(), tools)
    return {
        _Origin(label, tool.name): ResolvedTool(tool, ToolPolicy(tool.needs_approval), server=label) for tool in tools
    }


async def _of_named_server(run: RunScope, agent: ResolvedAgent, name: str) -> _Tools:
    config, memory = run.dependencies.catalog.remote_mcp_servers[name], run.dependencies.providers.memory
    if config.optional and memory.is_down(config.url):
        return {}
    try:
        tools = await _listed(run, agent, Link.to_copy_of(await _server_for(run, name, config)), name)
    except RunError as error:
        if not config.optional:
            raise
        memory.note_down(config.url)
        log.warning("A run goes on without an optional MCP server", extra={"server": name, **log_fields(error)})
        return {}
    _check_offered(name, [] if isinstance(config.needs_approval, bool) else config.needs_approval, tools)

    def policy(tool: FunctionTool) -> ToolPolicy:
        rules = (config.needs_approval, config.idempotent)
        needs_approval, idempotent = (rule if isinstance(rule, bool) else tool.name in rule for rule in rules)
        return ToolPolicy(needs_approval or tool.needs_approval, tuple(config.approvers), idempotent)

    allowed = [tool for tool in tools if config.tools is None or tool.name in config.tools]
    return {_Origin(name, tool.name): ResolvedTool(tool, policy(tool), server=name) for tool in allowed}


async def _server_for(run: RunScope, name: str, config: RemoteMCPConfig) -> MCPServer:
    headers = {}
    if config.token_secret:
        headers["Authorization"] = f"Bearer {await run.dependencies.providers.secret(config.token_secret)}"
    elif config.token_env:
        headers["Authorization"] = f"Bearer {required_variable(config.token_env)}"
    return MCPServerStreamableHttp(
        {"url": config.url, "headers": headers, "timeout": config.timeout},
        name=name,
        client_session_timeout_seconds=config.timeout,
    )


async def _listed(
    run: RunScope, agent: ResolvedAgent, link: Link, label: str, connect: bool = True
) -> list[FunctionTool]:
    try:
        if connect:
            await run.connections.enter_async_context(link.connected())
        return await link.tools(run.context, agent.sdk_agent)
    except Exception as error:
        if link.refusals:
            message = f"The MCP server {label} did not accept this deployment's credentials."
            raise RunError(RunErrorKind.PROVIDER_AUTH, message) from error
        raise RunError(RunErrorKind.PROVIDER_ERROR, f"The MCP server {label} could not be reached.") from error


def _check_offered(server: str, to_approve: list[str], tools: list[FunctionTool]) -> None:
    """The tool that was meant would otherwise run unapproved."""
    if unknown := set(to_approve) - {tool.name for tool in tools}:
        message = f"The MCP server {server} does not offer these tools, which are to be approved: {sorted(unknown)}."
        raise RunError(RunErrorKind.CATALOG_CHANGED, message)


def _label(server: MCPServer, earlier: list[MCPServer]) -> str:
    """A server without a name of its own is called after its address or command, which may hold a key."""
    name = server.name.partition(": ")[0]
    same = sum(each.name.partition(": ")[0] == name for each in earlier)
    return f"{name}_{same + 1}" if same else name


def _names(run: RunScope, agent: ResolvedAgent, tools: _Tools, taken: Collection[str]) -> dict[_Origin, str]:
    """A name that an earlier attempt gave stays, so that an approved call can never reach another server."""
    key = remote_names_key(agent.name)
    earlier = run.journal.get(key) or RemoteNames({})
    names = {_Origin(*origin): name for name, origin in earlier.tools.items() if name not in taken}
    new = [origin for origin in tools if origin not in names]
    used = {*taken, *names.values()}
    exact = Counter([*used, *(origin.tool for origin in new)])
    wanted = Counter([*used, *(_fit(origin.tool) for origin in new)])
    always_prefix = agent.sdk_agent.mcp_config.get("include_server_in_tool_names")
    for origin in new:
        name = _fit(origin.tool)
        rivals = exact[name] if name == origin.tool else wanted[name]  # a name that was fit already comes first
        if always_prefix or rivals > 1:
            name = _fit(f"mcp_{origin.server}__{origin.tool}")
        names[origin] = name if name not in used else _with_digest(name, *origin)
        used.add(names[origin])
    if new:
        run.journal.record(key, RemoteNames({name: list(origin) for origin, name in names.items()}))
    return names


def _fit(name: str) -> str:
    fit = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return fit if 0 < len(fit) <= _MAX_NAME else _with_digest(fit, name)


def _with_digest(name: str, *source: str) -> str:
    """The name, cut to make room for an ending that tells its source from others."""
    return f"{name[: _MAX_NAME - 9]}_{digest(*source)[:8]}"


def _away(name: str, server: str) -> ResolvedTool:
    """Stands for a tool of an optional server that is down, in case a recorded response calls it."""
    tool = FunctionTool(name, "", {}, not_called, strict_json_schema=False, is_enabled=lambda *_: False)
    return ResolvedTool(tool, ToolPolicy(), server=server, is_away=True)
