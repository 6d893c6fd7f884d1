import pytest

from sinan_core.catalog import CatalogError, Problem, load_agent_catalog, load_catalog, load_tool_catalog

PYTHON = """
from sinan_core.catalog import register_guardrail, register_tool

@register_tool
def lookup(order_id: str): ...

@register_tool
def transfer_to_billing(): ...

@register_tool
def request_extension(): ...

@register_guardrail(category="input")
def blocks_pii(ctx, agent, message): ...
"""


def test_every_problem_is_reported_together_with_its_place_and_nearest_name(problems):
    agents = """
        agents:
          support:
            model: a
            model: b
            model_settings: {temprature: 0.2}
            guardrails: [block_pii]
            tools:
              - lookup
              - lokup
              - group: serch
            handoffs: [biling]
            knowledge: [polices]
            provider: azur
            capabilities:
              - name: tool_tracer
                config:
                  truncate_arg: 3
              - tool_trace
          billing:
            max_turns: many
        tool_groups: {search: [lookup]}
        providers:
          azure: {type: azure, base_url: nowhere}
    """
    tools = "tools:\n  lookup: {recovery_hints: x}\n  look_up: {needs_approval: true}"
    assert problems(agents, tools=tools, python=PYTHON, files={"knowledge/policies.yaml": "content: x"}) == [
        "agents.yaml:4: agents.support.model: duplicate key; it is already set on line 3",
        "agents.yaml:5: agents.support.model_settings.temprature: unknown key 'temprature'; "
        "did you mean 'temperature'?",
        "agents.yaml:6: agents.support.guardrails[0]: unknown guardrail 'block_pii'; did you mean 'blocks_pii'?",
        "agents.yaml:9: agents.support.tools[1]: unknown tool 'lokup'; did you mean 'lookup'?",
        "agents.yaml:10: agents.support.tools[2]: unknown tool group 'serch'; did you mean 'search'?",
        "agents.yaml:11: agents.support.handoffs[0]: unknown agent 'biling'; did you mean 'billing'?",
        "agents.yaml:12: agents.support.knowledge[0]: unknown knowledge scope 'polices'; did you mean 'policies'?",
        "agents.yaml:13: agents.support.provider: unknown provider 'azur'; did you mean 'azure'?",
        "agents.yaml:17: agents.support.capabilities[0].config.truncate_arg: unknown key 'truncate_arg'; "
        "did you mean 'truncate_args'?",
        "agents.yaml:18: agents.support.capabilities[1]: unknown capability 'tool_trace'; did you mean 'tool_tracer'?",
        "agents.yaml:20: agents.billing.max_turns: expected a whole number, in digits",
        "agents.yaml:23: providers.azure.base_url: expected a URL that starts with https:// or http://",
        "tools.yaml:2: tools.lookup.recovery_hints: unknown key 'recovery_hints'; did you mean 'recovery_hint'?",
        "tools.yaml:3: tools.look_up: unknown tool 'look_up'; did you mean 'lookup'?",
    ]


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ("model_retry: {initial_delay: 1}", "model_retry.initial_delay", "valid: backoff, max_retries, retry_on"),
        ("model_retry: {backoff: {max_dely: 1}}", "model_retry.backoff.max_dely", "mean 'max_delay'"),
        ("model_retry: {retry_on: [network]}", "model_retry.retry_on[0]", "mean 'network_error'"),
        ("tool_output_trim: {max_output_char: 1}", "tool_output_trim.max_output_char", "mean 'max_output_chars'"),
        ("tool_output_trim: {trimmable_tools: [lokup]}", "tool_output_trim.trimmable_tools[0]", "mean 'lookup'"),
        ("turn_budget: {absolute_max: 3}", "turn_budget.absolute_max", "unknown key"),
        ("model_settings: {reasoning: {efort: low}}", "model_settings.reasoning.efort", "mean 'effort'"),
        ("model_timeout: 0", "model_timeout", "greater than 0"),
        ("model_timeout: inf", "model_timeout", "finite"),
        ("model: \N{LEFT DOUBLE QUOTATION MARK}m", "model", "left double quotation mark"),
        ("tools: lookup", "tools", "expected a list"),
        ("tools: [web_search]", "tools[0]", "hosted_tools"),
        ("tools: [{tool: lookup, group: g}]", "tools[0]", "either tool or group"),
        ("tools: [{tool: lookup, when: a == b}]", "tools[0].when", "dotted path"),
        ("tools: [request_extension], turn_budget: {}", "tools[0]", "collides with the turn budget's tool"),
        ("hosted_tools: [websearch]", "hosted_tools[0].websearch", "mean 'web_search'"),
        ("hosted_tools: [file_search]", "hosted_tools[0].file_search.vector_store_ids", "required"),
        ("instructions: {builder: Missing}", "instructions", "@register_instruction_builder"),
        ("instructions: {bilder: X, builder: X}", "instructions.bilder", "mean 'builder'"),
        ("description: {Note: be kind}", "description", "in quotes"),
        ("output: Ticket", "output", "@register_output"),
        ("as_tool_parameters: Request", "as_tool_parameters", "@register_parameters"),
        ("remote_mcp_servers: [crm]", "remote_mcp_servers[0]", "unknown MCP server"),
        ("callers: ", "callers", "blank"),
        ("when: ", "when", "blank"),
    ],
)
def test_a_mistake_in_an_agent_is_one_problem_at_its_key(problems, keys, key, words):
    (line,) = problems(f"agents:\n  a: {{{keys}}}", python=PYTHON)
    assert line.startswith(f"agents.yaml:2: agents.a.{key}: ")
    assert words in line


@pytest.mark.parametrize(
    ("rest", "key", "words"),
    [
        ("  billing-eu: {}\n  billing_eu: {}", "agents.billing_eu", "collides with 'billing-eu'"),
        ("  lookup: {}", "agents.lookup", "both an agent and a tool"),
        ("  a/b: {}", "agents.a/b", "part of a URL"),
        ("  ' ': {}", "agents. ", "needs a name"),
        ("  billing: {tools: [transfer_to_billing], handoffs: [billing]}", "agents.billing.handoffs[0]", "collides"),
        ("  客服: {}\n  账单: {}\n  b: {handoffs: [客服, 账单]}", "agents.b.handoffs[1]", "'transfer_to___'"),
        (f"  {'x' * 60}: {{}}\n  b: {{handoffs: [{'x' * 60}]}}", "agents.b.handoffs[0]", "over 64"),
        ("  b: {tools: [b]}", "agents.b.tools[0]", "cycle: b -> b"),
        ("  b: {tools: [c]}\n  c: {tools: [d]}\n  d: {tools: [b]}", "agents.d.tools[0]", "b -> c -> d -> b"),
        ("limits: {dollars_per_caller_per_day: 5}", "agents.a.model", "no entry for 'gpt-4o-mini'"),
        ("prices: {m: {input: 1}}", "prices.m.output", "required"),
        ("mcp_servers: {s: {write-tools: [lookup]}}", "mcp_servers.s.write-tools", "mean 'write_tools'"),
        ("mcp_servers: {s: {tools: [lokup]}}", "mcp_servers.s.tools[0]", "mean 'lookup'"),
        ("mcp_servers: {s: {guardrails: [blocks_pii]}}", "mcp_servers.s.guardrails[0]", "only tool_input"),
        ("providers: {p: {type: compatible}}", "providers.p", "needs base_url"),
        ("  b: {when: serch}\nsettings: {search: true}", "agents.b.when", "mean 'search'"),
        ("  b: {when: search}\nsettings: {search: 'false'}", "agents.b.when", "remove its quotes"),
        ("  b: {tools: [g]}\n  c: {tools: [g]}\ntool_groups: {g: [lokup]}", "tool_groups.g[0]", "mean 'lookup'"),
        (
            "  b: {hosted_tools: [web_search], provider: p}\nproviders: {p: {api: chat_completions}}",
            "agents.b.hosted_tools",
            "api: responses",
        ),
        (
            "remote_mcp_servers: {r: {url: 'http://127.0.0.1/', tools: [pay], needs_approval: [pays]}}",
            "remote_mcp_servers.r.needs_approval[0]",
            "mean 'pay'",
        ),
    ],
)
def test_a_mistake_between_parts_is_one_problem_at_its_key(problems, rest, key, words):
    (line,) = problems(f"agents:\n  a: {{}}\n{rest}", python=PYTHON)
    assert f": {key}: " in line
    assert words in line


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ("tools: {lookup: {mcp: {exposed: true}}}", "did you mean 'expose'?"),
        ("tools: {lookup: {needs_approval: }}", "expected true or false, but it is blank"),
        ("tools: {lookup: {approvers: ['key:boss']}}", "no effect without `needs_approval: true`"),
        ("", "the file is empty"),
    ],
)
def test_tools_yaml_never_loses_an_approval_or_exposure_silently(problems, tools, words):
    (line,) = problems("agents: {a: {}}", tools=tools, python=PYTHON)
    assert words in line


def test_a_misnamed_or_doubled_file_is_not_ignored(problems):
    assert problems("agents: {a: {}}", files={"tool.yaml": "tools: {}", "agents.yml": ""}) == [
        "agents.yml:1: agents.yaml exists too; keep one of them",
        "tool.yaml:1: a file of this name is not read; did you mean 'tools.yaml'?",
    ]


@pytest.mark.parametrize(
    "keys", ["api_key: sk-secret", "api_key_env: sk-secret", "base_url: 'http://u:sk-secret@127.0.0.1'"]
)
def test_a_literal_key_is_refused_and_not_repeated(problems, keys):
    (line,) = problems(f"agents: {{a: {{}}}}\nproviders: {{p: {{{keys}}}}}")
    assert "providers.p." in line
    assert "sk-secret" not in line


@pytest.mark.parametrize("loader", [load_catalog, load_agent_catalog, load_tool_catalog])
def test_a_missing_file_is_named(tmp_path, loader):
    with pytest.raises(CatalogError) as caught:
        loader(tmp_path / "none")
    file = tmp_path / "none" / ("agents.yaml" if loader is load_catalog else "")
    assert caught.value.problems == (Problem(str(file), 1, "", "cannot read the file: No such file or directory"),)


def test_a_knowledge_scope_cannot_leave_its_folder_or_be_empty(problems):
    files = {"knowledge/empty.yaml": "", "outside.yaml": "content: x"}
    outside, empty = problems("agents: {a: {knowledge: [../outside, empty]}}", files=files)
    assert "unknown knowledge scope '../outside'" in outside
    assert empty == "knowledge/empty.yaml:1: content: this key is required"


def test_python_files_that_fail_are_reported_without_knock_on_errors(problems):
    files = {
        "a.py": "x = 1\n1 / 0\ndef lookup(): ...",
        "b.py": "def (",
        "c.py": "import a",
        "d.py": "raise SystemExit(3)",
    }
    assert problems("agents: {a1: {tools: [lookup, other]}}", files=files) == [
        "a.py:2: import failed: ZeroDivisionError: division by zero",
        "agents.yaml:1: agents.a1.tools[1]: unknown tool 'other'; valid: a1, ask_user; add it with @register_tool",
        "b.py:1: import failed: SyntaxError: invalid syntax",
        "c.py:1: import failed: ModuleNotFoundError: No module named 'a'; "
        "import a file of this folder with `from . import a`",
        "d.py:1: import failed: SystemExit: 3",
    ]


def test_mistakes_in_python_definitions_point_at_their_line(problems):
    python = """
        from dataclasses import dataclass
        from sinan_core.catalog import *
        @dataclass
        class Loose:
            extra: dict[str, str]
        register_agent(AgentDefinition("a", tools=["nothing"], output_dataclass=Loose))
        @register_tool
        def odd(value: "Undefined"): ...
    """
    dangling, loose, signature = problems("", python=python)
    assert dangling.startswith("code.py:6: a.tools: unknown tool 'nothing'")
    assert loose.startswith("code.py:6: a.output_dataclass: the type has no strict JSON Schema")
    assert signature.startswith("code.py:7: odd: cannot be a tool: NameError")


def test_a_name_registered_twice_points_at_both_places(problems):
    assert problems("agents: {a: {}}", python=PYTHON, files={"more.py": PYTHON}) == [
        "more.py:3: import failed: ValueError: the tool 'lookup' is already registered at code.py:3"
    ]


@pytest.mark.parametrize(
    ("factory", "problem"),
    [
        ("Audit(**config)", "6: agents.a.capabilities[0].config.levle: TypeError"),
        ("Audit(config.get('level'))", "6: agents.a.capabilities[0].config.levle: unknown key 'levle'; did you mean"),
        ("None", "5: agents.a.capabilities[0].config: TypeError: the factory of 'audit' returned NoneType"),
        ("Broken()", "3: agents.a.capabilities: Broken cannot start a run: ZeroDivisionError"),
    ],
)
def test_a_custom_capability_is_tried_at_load(problems, factory, problem):
    python = f"""
        from sinan_core.capabilities import Capability
        from sinan_core.catalog import register_capability
        class Audit(Capability):
            def __init__(self, level=1): ...
        class Broken(Capability):
            def tools(self): 1 / 0
        register_capability("audit")(lambda config: {factory})
    """
    (line,) = problems("agents:\n a:\n  capabilities:\n  - name: audit\n    config:\n     levle: 2", python=python)
    assert line.startswith(f"agents.yaml:{problem}")


def test_an_error_cannot_drive_the_terminal(problems):
    (line,) = problems('agents: {a: {"\\e[2J\\nx": 1}}')
    assert line.isprintable()
