"""JSON Schemas with which editors complete and check catalog files."""

from __future__ import annotations

from typing import Any

from sinan_core.catalog.yaml.agent_catalog import KnowledgeFile
from sinan_core.catalog.yaml.agent_schema import AgentsFile
from sinan_core.catalog.yaml.section import Section
from sinan_core.catalog.yaml.tool_catalog import ToolsFile

_FILES: dict[str, type[Section]] = {"agents": AgentsFile, "tools": ToolsFile, "knowledge": KnowledgeFile}


def json_schema(kind: str) -> dict[str, Any]:
    """The schema of one kind of file: `agents`, `tools` or `knowledge`."""
    if kind not in _FILES:
        raise ValueError(f"unknown kind of file {kind!r}; choose from {', '.join(_FILES)}")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_FILES[kind].model_json_schema(),
        "patternProperties": {"^x-": {"description": "Ignored; a place for YAML anchors."}},
    }
