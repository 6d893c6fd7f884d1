"""What the agents are: YAML, registries and Python definitions, validated into one `Catalog`."""

from sinan_core.catalog.catalog import Catalog, registered_catalog
from sinan_core.catalog.definitions import AgentDefinition, GuardrailCategory, GuardrailDefinition
from sinan_core.catalog.deployment import Limits, MCPServerConfig, Price, ProviderConfig, RemoteMCPConfig
from sinan_core.catalog.loading.loader import load_catalog
from sinan_core.catalog.policies import (
    Fallback,
    HistoryWindow,
    ModelRetryConfig,
    RetryBackoffConfig,
    ToolOutputTrimConfig,
    TurnBudgetConfig,
)
from sinan_core.catalog.problems import CatalogError, Problem
from sinan_core.catalog.records import AgentContext, ChatResponse, ToolOutput
from sinan_core.catalog.registration import (
    get_agent_registry,
    get_capability_registry,
    get_guardrail_registry,
    get_tool_registry,
    register_agent,
    register_capability,
    register_context,
    register_guardrail,
    register_instruction_builder,
    register_mcp_context,
    register_output,
    register_parameters,
    register_tool,
)
from sinan_core.catalog.registries import (
    AgentRegistry,
    CapabilityRegistry,
    GuardrailRegistry,
    ToolRegistry,
    isolated_registries,
)
from sinan_core.catalog.tool_definition import ToolDefinition
from sinan_core.catalog.yaml.agent_catalog import AgentCatalog, load_agent_catalog
from sinan_core.catalog.yaml.agent_schema import AgentYamlEntry
from sinan_core.catalog.yaml.editor import json_schema
from sinan_core.catalog.yaml.tool_catalog import MCPToolConfig, ToolCatalog, ToolYamlEntry, load_tool_catalog

__all__ = [
    "AgentCatalog",
    "AgentContext",
    "AgentDefinition",
    "AgentRegistry",
    "AgentYamlEntry",
    "CapabilityRegistry",
    "Catalog",
    "CatalogError",
    "ChatResponse",
    "Fallback",
    "GuardrailCategory",
    "GuardrailDefinition",
    "GuardrailRegistry",
    "HistoryWindow",
    "Limits",
    "MCPServerConfig",
    "MCPToolConfig",
    "ModelRetryConfig",
    "Price",
    "Problem",
    "ProviderConfig",
    "RemoteMCPConfig",
    "RetryBackoffConfig",
    "ToolCatalog",
    "ToolDefinition",
    "ToolOutput",
    "ToolOutputTrimConfig",
    "ToolRegistry",
    "ToolYamlEntry",
    "TurnBudgetConfig",
    "get_agent_registry",
    "get_capability_registry",
    "get_guardrail_registry",
    "get_tool_registry",
    "isolated_registries",
    "json_schema",
    "load_agent_catalog",
    "load_catalog",
    "load_tool_catalog",
    "register_agent",
    "register_capability",
    "register_context",
    "register_guardrail",
    "register_instruction_builder",
    "register_mcp_context",
    "register_output",
    "register_parameters",
    "register_tool",
    "registered_catalog",
]
