import dataclasses
import gc
import os
import sys
from types import SimpleNamespace

import pytest
from agents import CodeInterpreterTool, FileSearchTool, ModelSettings, WebSearchTool

from sinan_core.catalog import (
    AgentDefinition,
    Fallback,
    HistoryWindow,
    ModelRetryConfig,
    ToolOutputTrimConfig,
    get_tool_registry,
    json_schema,
    load_agent_catalog,
    load_catalog,
    register_agent,
    registered_catalog,
)

PYTHON = """
from dataclasses import dataclass
from sinan_core.capabilities import InstructionBuilder
from sinan_core.catalog import *

for name in ("find", "read", "write"):
    register_tool(name)(lambda: None)
for name in ("polite", "short"):
    register_guardrail(name, category="output")(lambda *args: None)

@register_output
@register_parameters("Request")
@dataclass
class Ticket:
    title: str

@register_instruction_builder
class Voice(InstructionBuilder):
    def persona(self):
        return "Be kind."
"""

CONDITIONS = """
settings:
  features: {writing: no, reading: yes}
tool_groups:
  browse: [find, {tool: read, when: features.reading}]
agents:
  main:
    tools: [browse, find, {tool: write, when: features.writing}, writer]
    handoffs: [writer]
  writer: {when: features.writing, tools: [unregistered]}
mcp_servers:
  desk: {tools: [{group: browse}], write_tools: [read]}
"""


def test_yaml_alone_reaches_every_feature(load):
    agents = """
        agents:
          a:
            model: m
            provider: local
            fallbacks: [small, {provider: default, model_settings: {temperature: 0}}]
            description: d
            instructions: {builder: Voice}
            knowledge: [one, two]
            tools: [find, b]
            handoffs: [b]
            guardrails: [polite]
            hosted_tools:
              - code_interpreter
              - web_search: {allowed_domains: [example.com], user_location: {country: NO}}
              - file_search: {vector_store_ids: [vs_1]}
            remote_mcp_servers: [crm]
            capabilities: [{name: tool_tracer, config: {truncate_args: 9}}]
            output: Ticket
            invalid_output_recovery: false
            model_settings: {reasoning: {effort: low}}
            model_retry: {}
            model_timeout: 30
            max_turns: 12
            turn_budget: {default_turns: 4}
            tool_output_trim: {recent_turns: 3}
            fallback_on_overflow: true
            history_window: {max_items: 50}
            max_tool_result_chars: 900
            parallel_input_guardrails: true
            callers: [key:app]
            internal: true
            tokens_per_run: 1000
            as_tool_parameters: Request
            as_tool_max_turns: 6
          b: {handoffs: [a]}
        providers:
          local: {type: compatible, base_url: "http://127.0.0.1:1/v1"}
        remote_mcp_servers:
          crm: {url: "http://127.0.0.1:1/mcp"}
    """
    files = {"knowledge/one.yaml": "content: |\n  One.\n", "knowledge/two.yml": "content: Two."}
    agent = load(agents, python=PYTHON, files=files).agents["a"]
    values = agent.given()
    assert values.pop("instructions")(None, agent) == "Be kind.\n\nOne.\n\nTwo."
    assert values.pop("output_dataclass").__name__ == values.pop("as_tool_parameters").__name__ == "Ticket"
    assert [tracer.truncate_args for tracer in values.pop("capabilities")] == [9]
    budgets = [values.pop("turn_budget"), values.pop("as_tool_turn_budget")]
    assert [(budget.default_turns, budget.absolute_max) for budget in budgets] == [(4, 12), (4, 6)]
    assert values == {
        "name": "a",
        "model": "m",
        "provider": "local",
        "fallbacks": [Fallback("small"), Fallback(None, "default", ModelSettings(temperature=0))],
        "description": "d",
        "knowledge_text": "One.\n\nTwo.",
        "tools": ["find", "b"],
        "handoffs": ["b"],
        "guardrails": ["polite"],
        "hosted_tools": [
            CodeInterpreterTool({"type": "code_interpreter", "container": {"type": "auto"}}),
            WebSearchTool({"type": "approximate", "country": "NO"}, {"allowed_domains": ["example.com"]}),
            FileSearchTool(["vs_1"]),
        ],
        "remote_mcp_servers": ["crm"],
        "internal": True,
        "invalid_output_recovery": False,
        "model_settings": ModelSettings(reasoning={"effort": "low"}),
        "model_retry": ModelRetryConfig(),
        "model_timeout": 30,
        "max_turns": 12,
        "error_recovery": True,
        "tool_output_trim": ToolOutputTrimConfig(recent_turns=3),
        "fallback_on_overflow": True,
        "history_window": HistoryWindow(max_items=50),
        "max_tool_result_chars": 900,
        "parallel_input_guardrails": True,
        "callers": ["key:app"],
        "tokens_per_run": 1000,
        "as_tool_max_turns": 6,
    }


def test_yaml_has_every_model_setting_of_the_sdk():
    keys = json_schema("agents")["$defs"]["ModelSettingsConfig"]["properties"]
    assert {*keys, "retry"} == {field.name for field in dataclasses.fields(ModelSettings)}


def test_a_bare_entry_is_an_agent_with_defaults(load):
    expected = AgentDefinition("a", "Helps", instructions="Helps", error_recovery=True)
    assert load("agents: {a: {description: Helps, turn_budget: null}}").agents == {"a": expected}


def test_python_overrides_only_what_it_sets_and_guardrails_add_up(load):
    python = f"""{PYTHON}
register_agent(AgentDefinition("a", instructions="mine", model="gpt-4o-mini", guardrails=["short"], max_turns=7))
register_agent(AgentDefinition("only_python", "p", tools=["g"]))
"""
    agents = """
        tool_groups: {g: [read, write]}
        agents:
          a: {model: big, instructions: theirs, tools: [find, only_python], guardrails: [polite], turn_budget: {}}
    """
    a, only_python = load(agents, python=python).agents.values()
    assert (a.model, a.instructions, a.tools) == ("gpt-4o-mini", "mine", ["find", "only_python"])
    assert (a.guardrails, a.turn_budget.absolute_max, a.error_recovery) == (["polite", "short"], 7, True)
    assert only_python == AgentDefinition("only_python", "p", "p", tools=["read", "write"])


def test_conditions_follow_the_settings_block(load):
    catalog = load(CONDITIONS, python=PYTHON)
    assert [(agent.name, agent.tools, agent.handoffs) for agent in catalog.agents.values()] == [
        ("main", ["find", "read"], [])
    ]
    assert (catalog.mcp_servers["desk"].tools, catalog.mcp_servers["desk"].write_tools) == (["find"], ["read"])


@pytest.mark.parametrize("shape", [dict, SimpleNamespace])
def test_conditions_read_objects_and_dicts(write, shape):
    catalog = load_agent_catalog(write(CONDITIONS) / "agents.yaml")
    config = shape(features=shape(writing=True))
    assert catalog.get("main", config).tools == ["find", "write", "writer"]
    assert [catalog.is_enabled("writer", each) for each in (config, shape(), None)] == [True, False, False]
    with pytest.raises(KeyError, match="Available: main, writer"):
        catalog.get("other")


def test_an_entry_builds_new_capabilities_each_time(write):
    folder = write("agents: {a: {turn_budget: {}, capabilities: [tool_tracer]}}")
    entry = load_agent_catalog(folder / "agents.yaml").get("a")
    assert [type(each).__name__ for each in entry.build_capabilities()] == [
        "TurnBudget",
        "ToolErrorRecovery",
        "ToolTracer",
    ]
    assert entry.build_turn_budget() is not entry.build_turn_budget()


def test_a_reload_reads_edits_and_leaves_the_first_catalog_alone(write, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    python = "from sinan_core.catalog import register_tool\nfrom .lib.names import NAME\nregister_tool(NAME)(lambda: 1)"
    files = {"agents.py": "from agents import Agent"}
    catalogs = []
    for name in ("one", "two"):
        folder = write("agents: {a: {}}", python=python, files={**files, "lib/names.py": f"NAME = {name!r}"})
        os.utime(folder / "lib/names.py", (1, 1))
        catalogs.append(load_catalog(folder))
    assert [catalog.tools.list_all() for catalog in catalogs] == [["one"], ["two"]]
    assert get_tool_registry().list_all() == []


def test_the_modules_of_a_dropped_catalog_are_released(load):
    python = f"{PYTHON}\nregister_agent(AgentDefinition('a', output_dataclass=Ticket, capabilities=[]))"
    module = (
        load("agents: {a: {}, b: {capabilities: [error_recovery]}}", python=python)
        .agents["a"]
        .output_dataclass.__module__
    )
    assert module in sys.modules
    gc.collect()
    load()
    assert module not in sys.modules


def test_tools_of_an_installed_module_serve_every_load(load, write, monkeypatch):
    shared = "from sinan_core.catalog import register_tool\nregister_tool('shared')(lambda: 1)"
    monkeypatch.syspath_prepend(write(files={"site/company_tools.py": shared}) / "site")
    try:
        for _ in range(2):
            catalog = load(
                "agents: {a: {tools: [shared]}}",
                tools="tools: {shared: {needs_approval: true}}",
                python="import company_tools",
            )
            assert catalog.tools.get_tool("shared").needs_approval is True
    finally:
        del sys.modules["company_tools"]
    assert get_tool_registry().get_tool("shared").needs_approval is False


def test_contexts_and_recovery_hints_belong_to_their_catalog(load):
    python = f"""{PYTHON}
register_context(lambda caller, context: caller.upper())
@register_mcp_context
class Factory: ...
"""
    catalog = load("agents: {a: {capabilities: [error_recovery]}}", python=python)
    assert (catalog.context_factory("me", {}), type(catalog.mcp_context_factory).__name__) == ("ME", "Factory")
    assert catalog.agents["a"].capabilities[0].tool_registry is catalog.tools
    assert registered_catalog().context_factory is None


def test_the_registered_catalog_changes_identity_only_with_the_registries():
    before = registered_catalog()
    assert registered_catalog() is before
    register_agent(AgentDefinition("a", "Helps"))
    assert (list(before.agents), registered_catalog().agents["a"].instructions) == ([], "Helps")


def test_the_example_catalog_loads(pytestconfig):
    catalog = load_catalog(pytestconfig.rootpath / "config")
    assert {name: agent.tools for name, agent in catalog.agents.items()} == {
        "support": ["lookup_order", "refund"],
        "billing": ["get_invoice"],
    }
    assert [tool.name for tool in catalog.tools.values() if tool.needs_approval] == ["refund"]
    assert catalog.tool_catalog.get_mcp_tools() == catalog.mcp_servers["orders"].tools
