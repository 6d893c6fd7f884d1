import json
from typing import Annotated, Literal

import pytest
from agents import GuardrailFunctionOutput, RunContextWrapper, function_tool, input_guardrail
from agents.tool_context import ToolContext
from pydantic import Field

from sinan_core.catalog import (
    AgentContext,
    AgentDefinition,
    ChatResponse,
    GuardrailCategory,
    ModelRetryConfig,
    ToolOutput,
    ToolOutputTrimConfig,
    get_guardrail_registry,
    get_tool_registry,
    load_tool_catalog,
    register_context,
    register_guardrail,
    register_tool,
)


def shown(name):
    return get_tool_registry().get_tool(name).sdk_tool()


async def call(name, **arguments):
    text = json.dumps(arguments)
    context = ToolContext("the context", tool_name=name, tool_call_id="1", tool_arguments=text)
    return await shown(name).on_invoke_tool(context, text)


async def waits(ctx, city: str):
    return ctx.context, city


def blocks(ctx, city: str):
    return ctx.context, city


def annotated(wrapper: RunContextWrapper, city: str):
    return wrapper.context, city


@pytest.mark.parametrize("function", [waits, blocks, annotated])
@pytest.mark.parametrize("decorate", [function_tool, lambda function: function], ids=["function_tool", "plain"])
async def test_ctx_is_the_run_context_and_not_an_argument(function, decorate):
    register_tool(name="weather")(decorate(function))
    assert (shown("weather").name, shown("weather").params_json_schema["required"]) == ("weather", ["city"])
    assert await call("weather", city="Oslo") == ("the context", "Oslo")


async def test_other_function_tool_options_survive_and_the_original_is_untouched():
    async def ask(*args):
        return True

    @register_tool(name="renamed", description="New")
    @function_tool(
        failure_error_function=lambda ctx, error: f"mine: {error}", timeout=5, needs_approval=ask, strict_mode=False
    )
    async def original(ctx, size: Literal["s", "l"], count: Annotated[int, Field(ge=1)] = 1):
        """Old.

        Args:
            size: How big.
        """
        raise ValueError(size)

    tool = shown("renamed")
    assert (tool.description, tool.timeout_seconds, tool.needs_approval, tool.strict_json_schema) == (
        "New",
        5,
        ask,
        False,
    )
    assert tool.params_json_schema["properties"] == {
        "size": {"description": "How big.", "enum": ["s", "l"], "title": "Size", "type": "string"},
        "count": {"default": 1, "minimum": 1, "title": "Count", "type": "integer"},
    }
    assert await call("renamed", size="s") == "mine: s"
    assert (original.name, original.params_json_schema["required"]) == ("original", ["ctx", "size"])
    assert shown("renamed") is tool


def test_an_annotated_argument_named_context_stays_an_argument():
    @register_tool
    def summarise(context: str): ...

    assert shown("summarise").params_json_schema["required"] == ["context"]


def test_tools_yaml_reaches_the_model_also_for_tools_registered_later(write):
    tools = """
        tools:
          early: {description: From YAML, category: "", returns_description: JSON, needs_approval: false}
          late: {needs_approval: true, approvers: [key:boss], mcp: {expose: false}}
    """
    register_tool("early", "From Python", "search", needs_approval=True)(waits)
    catalog = load_tool_catalog(write(tools=tools) / "tools.yaml")
    catalog.enrich_registry(get_tool_registry())
    register_tool("late")(waits)
    early, late = get_tool_registry().values()
    assert (shown("early").description, early.category) == ("From YAML\nReturns: JSON", "search")
    assert (shown("early").needs_approval, shown("late").needs_approval, late.approvers) == (True, True, ("key:boss",))
    assert (catalog.list_tools(), catalog.get_mcp_tools()) == (["early", "late"], [])


def test_a_guardrail_goes_by_its_registered_name():
    @register_guardrail(name="first")
    @register_guardrail(name="second", category=GuardrailCategory.INPUT)
    @input_guardrail
    def check(ctx, agent, message):
        return GuardrailFunctionOutput(None, False)

    assert check.get_name() == "first"
    assert [(each.function.get_name(), each.category) for each in get_guardrail_registry().values()] == [
        ("second", "input"),
        ("first", "input"),
    ]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: register_guardrail("g", category="output")(input_guardrail(blocks)), "@output_guardrail"),
        (lambda: register_guardrail("g")(blocks), "input, output, tool_input"),
        (lambda: register_tool("has space")(blocks), "letters, digits"),
        (lambda: register_tool("t", approvers="key:boss")(blocks), "list of callers"),
        (lambda: register_context(lambda caller: None), "caller, context"),
        (lambda: AgentDefinition("a", tools="search"), "list of names"),
        (lambda: AgentDefinition("a", callers="key:app"), "list of names"),
        (lambda: AgentDefinition("a", model_timeout=float("inf")), "finite"),
        (lambda: ModelRetryConfig(max_retry=1), "max_retry"),
    ],
)
def test_a_mistake_in_python_fails_where_it_is_made(mistake, words):
    with pytest.raises((TypeError, ValueError), match=words):
        mistake()


def test_policies_build_the_sdk_objects():
    retry = ModelRetryConfig(backoff={"initial_delay": 0.5}).build()
    assert (retry.max_retries, retry.backoff.initial_delay, callable(retry.policy)) == (2, 0.5, True)
    trim = ToolOutputTrimConfig(preview_chars=0, trimmable_tools=["a"]).build()
    assert vars(trim) == {"recent_turns": 2, "max_output_chars": 500, "preview_chars": 0, "trimmable_tools": {"a"}}


def test_records():
    assert ToolOutput(True, 0, metadata={"a": 1}).to_dict() == {"success": True, "data": 0, "metadata": {"a": 1}}
    assert ToolOutput(False, error="No").to_dict() == {"success": False, "error": "No"}
    assert ChatResponse(True, "Hi", "s").to_dict() == {
        "success": True,
        "response": "Hi",
        "session_id": "s",
        "tools_called": [],
    }
    context = AgentContext(filters={"team": 1})
    context.add_query_result({"data": [1, 2]})
    context.add_discovered_item("ids", 7)
    assert (context.has_data, context.query_results, context.get_discovered_items("ids")) == (True, [1, 2], [7])
    context.clear_results()
    assert context == AgentContext(filters={"team": 1})
