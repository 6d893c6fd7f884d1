"""From an `mcp_servers` entry to a server."""

from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any, NoReturn

from agents import ToolInputGuardrail
from mcp.server.mcpserver.prompts import Prompt

from sinan_core.catalog import AgentDefinition, Catalog, MCPServerConfig, ToolCatalog, ToolRegistry, registered_catalog
from sinan_core.errors import SinanError
from sinan_core.mcp.context import MCPContextFactory
from sinan_core.mcp.server import ToolServer
from sinan_core.mcp.tool import NEEDS_APPROVAL, ServedTool
from sinan_core.run_info import current_run
from sinan_core.user_code import call_user_code


class MCPServerBuilder:
    """Builds a server from a tool registry, its tools.yaml and one `mcp_servers` entry.

    `catalog` supplies guardrails and the agents that list each tool; by default they are the registered ones.
    Other keywords go to the MCP library's `MCPServer`.
    """

    def __init__(
        self,
        server_name: str,
        tool_registry: ToolRegistry,
        tool_catalog: ToolCatalog,
        mcp_config: MCPServerConfig,
        context_factory: MCPContextFactory | None = None,
        *,
        catalog: Catalog | None = None,
        **server_options: Any,
    ) -> None:
        self._name = server_name
        self._registry = tool_registry
        self._entries = tool_catalog
        self._config = mcp_config
        self._catalog = catalog or registered_catalog()
        self._factory = context_factory or _RunContext(self._catalog)
        # The catalog's factory is shared by all of its servers, so each gets only the handlers that it lists.
        self._shared = self._factory is self._catalog.mcp_context_factory
        description = mcp_config.description or None
        defaults = {"description": description, "instructions": description, "subscriptions": False, "log_level": None}
        self._options = defaults | server_options

    def build(self, include_write_tools: bool = False) -> ToolServer:
        config = self._config
        reading = [name for name in config.tools if name not in config.write_tools]
        served, withheld = {}, {}
        for name in [*reading, *(config.write_tools if include_write_tools else ())]:
            definition = self._registry.get_tool(name) or self._missing("tool", name, self._registry.list_all())
            entry = self._entries.get(name) if name in self._entries else None
            if not (entry and entry.mcp and entry.mcp.expose):
                withheld[name] = "has no `mcp: {expose: true}` in tools.yaml"
            elif (tool := entry.apply(definition).sdk_tool()).needs_approval is True:
                withheld[name] = NEEDS_APPROVAL
            elif entry.apply(definition).resumable:
                withheld[name] = "is resumable, and an MCP call cannot record steps or wait"
            elif tool.is_enabled is not False:
                served[name] = ServedTool(tool, entry.mcp, self._guardrails(name), self._factory)
        server = ToolServer(self._name, served, withheld, **self._options)
        try:
            self._add_resources(server)
            self._add_prompts(server)
        except ValueError as error:
            raise SinanError(f"The MCP server {config.name} has a handler that does not fit: {error}") from error
        return server

    def _guardrails(self, tool: str) -> list[ToolInputGuardrail[Any]]:
        registry = self._catalog.guardrails
        of_agents = [name for agent in self._agents_that_reach(tool) for name in agent.guardrails]
        guardrails = []
        for name in dict.fromkeys([*self._config.guardrails, *of_agents]):
            function = (registry.get_guardrail(name) or self._missing("guardrail", name, registry.list_all())).function
            if isinstance(function, ToolInputGuardrail):
                guardrails.append(function)
            elif name in self._config.guardrails:
                raise SinanError(f"The MCP server {self._config.name} lists {name}, which is no tool_input guardrail.")
        return guardrails

    def _agents_that_reach(self, tool: str) -> list[AgentDefinition]:
        """Their guardrails hold for the tool in a run, also behind a handoff or in a sub-agent, and so they do here."""
        reaching: dict[str, AgentDefinition] = {}
        names = [tool]
        for name in names:
            for agent in self._catalog.agents.values():
                if agent.name not in reaching and (name in agent.tools or name in agent.handoffs):
                    reaching[agent.name] = agent
                    names.append(agent.name)
        return list(reaching.values())

    def _add_resources(self, server: ToolServer) -> None:
        listed = {resource.uri: resource.description for resource in self._config.resources}
        for uri, handler in self._handlers("resource", self._factory.get_resource_handlers(), listed).items():
            server.resource(uri, name=uri, description=listed.get(uri) or None)(handler)

    def _add_prompts(self, server: ToolServer) -> None:
        listed = {prompt.name: prompt for prompt in self._config.prompts}
        for name, handler in self._handlers("prompt", self._factory.get_prompt_handlers(), listed).items():
            entry = listed.get(name)
            prompt = Prompt.from_function(handler, name=name, description=entry.description if entry else None)
            parameters = {argument.name: argument for argument in prompt.arguments or ()}
            for argument in entry.arguments if entry else ():
                key = argument if isinstance(argument, str) else argument.name
                parameter = parameters.get(key) or self._missing(f"argument of the prompt {name}", key, parameters)
                if not isinstance(argument, str):
                    parameter.description = argument.description or parameter.description
                    parameter.required |= argument.required and "required" in argument.model_fields_set
            server.add_prompt(prompt)

    def _handlers(
        self, kind: str, handlers: dict[str, Callable[..., Any]], listed: Collection[str]
    ) -> dict[str, Callable[..., Any]]:
        found = {key: handlers.get(key) or self._missing(f"{kind} handler", key, handlers) for key in listed}
        return found if self._shared else handlers

    def _missing(self, kind: str, name: str, choices: Collection[str]) -> NoReturn:
        valid = ", ".join(choices) or "none"
        raise SinanError(f"The MCP server {self._config.name} finds no {kind} {name!r}. Valid: {valid}.")


def build_mcp_server(
    server_name: str,
    tool_registry: ToolRegistry,
    tool_catalog: ToolCatalog,
    mcp_config: MCPServerConfig,
    context_factory: MCPContextFactory | None = None,
    include_write_tools: bool = False,
    **options: Any,
) -> ToolServer:
    """A server to `run()` or to mount with `streamable_http_app()`. The options are `MCPServerBuilder`'s."""
    builder = MCPServerBuilder(server_name, tool_registry, tool_catalog, mcp_config, context_factory, **options)
    return builder.build(include_write_tools)


@lru_cache(maxsize=32)
def catalog_server(catalog: Catalog, name: str, write_tools: bool) -> ToolServer:
    config, factory = catalog.mcp_servers[name], catalog.mcp_context_factory
    return build_mcp_server(name, catalog.tools, catalog.tool_catalog, config, factory, write_tools, catalog=catalog)


class _RunContext(MCPContextFactory):
    """Without a factory of its own, a call gets the context that the caller's runs get."""

    def __init__(self, catalog: Catalog) -> None:
        self._factory = catalog.context_factory

    async def create_context(self) -> Any:
        return await call_user_code(self._factory, current_run().caller, {}) if self._factory else {}
