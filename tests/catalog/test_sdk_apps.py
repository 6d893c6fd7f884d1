"""Plain SDK agents in a catalog: the policy that YAML adds to them, and what is refused."""

import pytest

from sinan_core import chat, create_agent_from_registry
from sinan_core.testing import HttpError, call

APP = """
from agents import Agent, GuardrailFunctionOutput, ModelSettings, function_tool, input_guardrail
from sinan_core import register_agent, register_guardrail, register_tool

@function_tool
def refund(order: str):
    "Refund an order."
    return "refunded"

@register_tool
def weather(): ...

@register_guardrail
@input_guardrail
def polite(ctx, agent, text):
    return GuardrailFunctionOutput(None, "rude" in text)

billing = Agent("Billing Agent", instructions="Bill.", model="openai/own", tools=[refund])
expert = Agent("expert", instructions="Know.", tools=[refund])
register_agent(
    Agent("front", instructions=lambda ctx, agent: "Greet.", model_settings=ModelSettings(top_p=0.5),
          handoffs=[billing], tools=[expert.as_tool("ask", "Asks")])
)
"""
POLICY = """
agents:
  front:
    model: chosen
    knowledge: [shop]
    tools: [weather]
    callers: [local, boss]
    model_settings: {temperature: 0}
  Billing Agent:
    guardrails: [polite]
    fallbacks: [spare]
"""
FILES = {"knowledge/shop.yaml": "content: We close at six."}
TOOLS = "tools: {refund: {needs_approval: true, approvers: [boss], description: Pays back.}}"


@pytest.fixture
def app(make_sinan, load):
    return make_sinan(load(POLICY, python=APP, tools=TOOLS, files=FILES))


def test_an_agent_runs_as_it_is_without_any_entry(make_sinan, load):
    stack = make_sinan(load("agents: {}", python=APP))
    stack.model.script(call("transfer_to_billing_agent"), call("refund", order="1"), "Done.")

    run = stack.job("front", "hi")

    assert (stack.wait(run.run_id).agent, stack.model.requests[1].model) == ("Billing Agent", "own")


def test_yaml_adds_to_the_agent_and_to_those_that_it_leads_to(app):
    app.model.script(call("transfer_to_billing_agent"), HttpError(500), "Billed.", call("transfer_to_billing_agent"))

    runs = [app.run("front", message) for message in ("hi", "rude")]

    first = app.model.requests[0]
    assert [(run.model, run.error_kind) for run in runs] == [("spare", None), ("chosen", "input_guardrail_tripwire")]
    assert (first.instructions, first.body["temperature"], first.body["top_p"]) == (
        "Greet.\n\nWe close at six.",
        0,
        0.5,
    )
    assert first.tool_names == ["ask", "weather", "transfer_to_billing_agent"]
    assert ([each.name for each in app.agents()], app.as_caller("stranger").agents()) == (["front"], [])


def test_an_approval_from_tools_yaml_pauses_inside_as_tool_and_resumes(app):
    app.model.script(call("ask", input="go"), call("refund", order="1"), "Refunded.", "Done.")

    paused = app.run("front", "hi")
    app.as_caller("boss").approve(paused.run_id)

    assert [(each.tool, each.agent, each.approvers) for each in paused.approvals] == [("refund", "expert", ["boss"])]
    assert (app.wait(paused.run_id).response, len(app.model.requests)) == ("Done.", 4)
    assert app.model.requests[1].tools["refund"]["description"] == "Pays back."


async def test_a_copy_for_the_users_own_runner_keeps_what_yaml_adds(load, model):
    catalog = load(POLICY, python=APP, tools=TOOLS, files=FILES)
    agent = create_agent_from_registry("front", catalog=catalog)
    model.script("Hello.")

    await chat("hi", agent=agent, catalog=catalog)

    [billing] = agent.handoffs
    assert ([each.name for each in billing.input_guardrails], billing.tools[0].needs_approval) == (["polite"], True)
    assert (model.requests[0].instructions, len(model.requests[0].tools)) == ("Greet.\n\nWe close at six.", 3)


IMPORTS = """
from agents import *
from openai import AsyncOpenAI
from sinan_core import AgentDefinition, register_agent
inner = Agent("inner")
chat = OpenAIChatCompletionsModel("m", AsyncOpenAI(api_key="none"))
def tool(name): return function_tool(lambda: name, name_override=name)
"""
REFUSED = {
    'Agent("a", tools=[ShellTool(print)])': "the tool 'shell': the SDK runs a ShellTool itself",
    'Agent("a", handoffs=[Agent("b", tools=[CustomTool("sql", "", print)])])': "'b', which it leads to: the tool 'sql'",
    'Agent("a", tools=[inner.as_tool("ask", "", on_stream=print)])': "the tool 'ask': as_tool(on_stream=)",
    'Agent("a", tools=[inner.as_tool("ask", "", conversation_id="c")])': "keeps its history at the provider",
    'Agent("a", tools=[inner.as_tool("ask", "", run_config=RunConfig(handoff_input_filter=print))])': "sets handoff",
    'Agent("a", tools=[inner.as_tool("ask me", "")])': "providers refuse the tool name 'ask me'",
    'Agent("a", tools=[tool("x"), tool("x")])': "both 'x' to the model",
    'Agent("a", tools=[WebSearchTool()], model=chat)': "cannot be asked by the chat_completions API",
    'Agent("a", tools=[function_tool(lambda: 1, name_override="x", defer_loading=True)])': "ToolSearchTool",
    'Agent("a", model_settings=ModelSettings(tool_choice="serch"), tools=[tool("search")])': "'serch', which is none",
    'Agent("a", instructions=lambda: "Hi.")': "must take (context, agent)",
    'Agent("a", output_type=dict[str, int])': "cannot be run: UserError",
    'Agent("a", model="litellm/anthropic/claude")': "litellm",
    'AgentDefinition("a", model=42)': "must be a name or one of the SDK's Model objects",
}


@pytest.mark.parametrize(("agent", "reason"), REFUSED.items())
def test_what_cannot_be_run_durably_is_refused_at_load(problems, agent, reason):
    [line] = problems("agents: {}", python=f"{IMPORTS}register_agent({agent})")

    assert (line.startswith("code.py:7: "), reason in line) == (True, True), line


PROVIDERS = """
providers:
  old: {type: compatible, api: chat_completions, base_url: "http://127.0.0.1:1"}
  aws: {type: bedrock, region: us-west-2}
"""
CAPPED = "limits: {dollars_per_caller_per_day: 1}\nprices: {m: {input: 1, output: 1}}\n"


@pytest.mark.parametrize(
    ("agents", "tools", "reason"),
    [
        ("agents: {a: {instructions: Other.}}", None, "agents.a.instructions: an SDK agent of this name says this"),
        ("agents: {b: {when: never}}", None, "no condition can take it away"),
        ("agents: {}", "tools: {x: {needs_approval: true}}", "YAML could mean either"),
        (f"agents: {{a: {{model: m}}}}\n{CAPPED}", None, "'b', which it leads to: limits has a cap in dollars"),
        (f"agents: {{a: {{model: m, fallbacks: [n]}}, b: {{model: m}}}}\n{CAPPED}", None, "no entry for 'n'"),
        ("agents: {a: {fallbacks: [{provider: nowhere}]}}", None, "unknown provider 'nowhere'"),
        (
            f"agents: {{a: {{hosted_tools: [web_search], fallbacks: [{{provider: old}}]}}}}{PROVIDERS}",
            None,
            "fallbacks[0]",
        ),
        (f"agents: {{a: {{provider: aws, model: anthropic.claude}}}}{PROVIDERS}", None, "Bedrock serves Claude"),
    ],
)
def test_policy_that_could_not_hold_is_refused(problems, agents, tools, reason):
    other = 'Agent("b", tools=[function_tool(lambda: 2, name_override="x")])'
    python = f'{IMPORTS}register_agent(Agent("a", tools=[tool("x")], handoffs=[{other}]))'

    [line] = problems(agents, python=python, tools=tools)

    assert reason in line
