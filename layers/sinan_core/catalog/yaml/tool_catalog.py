"""tools.yaml: what the model and MCP clients are told about each tool, and how it may be run."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from sinan_core.catalog.problems import Report, not_found
from sinan_core.catalog.yaml.section import Name, Section
from sinan_core.catalog.yaml.source import Source

if TYPE_CHECKING:
    from sinan_core.catalog.registries import ToolRegistry
    from sinan_core.catalog.tool_definition import ToolDefinition


class MCPAnnotations(Section):
    """Hints for MCP clients, under the protocol's own names."""

    title: str | None = None
    readOnlyHint: bool | None = None
    destructiveHint: bool | None = None
    idempotentHint: bool | None = None
    openWorldHint: bool | None = None


class MCPToolConfig(Section):
    """Whether MCP clients may see the tool."""

    expose: bool = False
    annotations: MCPAnnotations = Field(default_factory=MCPAnnotations.model_construct)


class ToolYamlEntry(Section):
    """One registered tool."""

    description: str = Field(default="", description="Replaces the function's docstring for the model.")
    category: str = Field(default="", description="A label of your choice.")
    parameters_description: str = Field(default="", description="Added to the description.")
    returns_description: str = Field(default="", description="Added to the description.")
    recovery_hint: str = Field(default="", description="Shown to the model after the tool fails.")
    needs_approval: bool = Field(default=False, description="Pause the run before each call.")
    idempotent: bool = Field(default=False, description="A call that a crash cut off may be run again.")
    approvers: list[Name] = Field(
        default_factory=list, description="The callers and roles that decide, or `requester`."
    )
    visible: bool = Field(default=False, description="End users may see its arguments and its result.")
    resumable: bool = Field(default=False, description="It may take steps and wait. It starts again after each wait.")
    detached: bool = Field(default=False, description="The conversation goes on while a call waits.")
    mcp: MCPToolConfig | None = None

    restrictions = frozenset({"needs_approval", "approvers"})

    def apply(self, tool: ToolDefinition) -> ToolDefinition:
        """The tool with this entry's non-empty values. `false` can only take away what is safer left out."""
        given = {key: value for key, value in self.given().items() if key != "mcp"}
        changes = {key: value for key, value in given.items() if value or key in ("idempotent", "visible")}
        return dataclasses.replace(tool, **changes)


class ToolsFile(Section):
    """The tools of a Sinan catalog, by registered name."""

    tools: dict[str, ToolYamlEntry] = Field(default_factory=dict)


class ToolCatalog:
    def __init__(self, raw_tools: Mapping[str, ToolYamlEntry] | None = None) -> None:
        self._entries = {name: ToolYamlEntry.model_validate(entry) for name, entry in (raw_tools or {}).items()}

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def get(self, name: str) -> ToolYamlEntry:
        if name not in self._entries:
            raise not_found("Tool", name, self._entries)
        return self._entries[name]

    def list_tools(self) -> list[str]:
        return list(self._entries)

    def get_mcp_tools(self) -> list[str]:
        """The names of the tools with `mcp.expose: true`."""
        return [name for name, entry in self._entries.items() if entry.mcp and entry.mcp.expose]

    def enrich_registry(self, registry: ToolRegistry) -> None:
        """Apply the entries to the registry's tools, and to any that are registered later."""
        registry.enrich(self._entries)


def load_tool_catalog(path: str | Path) -> ToolCatalog:
    """Read a tools.yaml. Raises `CatalogError` with every problem in it."""
    report = Report()
    document = Source(Path(path), report).validate(ToolsFile)
    report.raise_if_any()
    return ToolCatalog(document.tools)
