"""What a function tool returns, and what becomes of one that fails."""

import asyncio

from agents import (
    Agent,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    ToolTimeoutError,
    UserError,
    function_tool,
)

from sinan_core.local.model.replies import call
from sinan_core.runtime.journal.history import UNKNOWN_OUTCOME
from tests.parity.case import Case, feature, responses_feature
from tests.parity.differences import BAD_ARGUMENTS, CUT_OFF, JSON_RESULTS, TOOL_ERRORS, UNKNOWN_TOOL
from tests.parity.parts import LOOK_UP, Order, look_up, returning

ORDER = Order(order_id="A1", total=5)


def _one_call(tool, **options):
    script = [LOOK_UP] if "fails" in options else [LOOK_UP, "Done."]
    return Case(Agent("desk", tools=[tool]), script, **options)


def _hanging(**options):
    @function_tool(timeout=0.005, **options)
    async def look_up(order_id: str) -> str:
        await asyncio.Event().wait()

    return look_up


@feature
def dict_result(app):
    return _one_call(returning({"paid": True, "items": ["tea"], "note": None}), differs=[JSON_RESULTS])


@feature
def pydantic_result(app):
    return _one_call(returning(ORDER), differs=[JSON_RESULTS.reads(ORDER.model_dump(), instead_of=str(ORDER))])


@feature
def image_result(app):
    parts = [ToolOutputText(text="The label."), ToolOutputImage(image_url="data:image/png;base64,AAAA", detail="low")]
    return Case(Agent("desk", tools=[returning(parts)]), [LOOK_UP, "A label.", "Bye."], ["Hello", "Thanks"])


@responses_feature
def file_result(app):
    return _one_call(returning(ToolOutputFileContent(file_id="file_1")))


@responses_feature
def tool_output_type(app):
    return _one_call(returning(ORDER, output_type=Order))


@responses_feature
def tool_output_schema(app):
    schema = {"type": "object", "properties": {"paid": {"type": "boolean"}}, "required": ["paid"]}
    return _one_call(returning({"paid": True}, output_json_schema=schema))


@feature
def tool_that_raises(app):
    differs = [TOOL_ERRORS.reads({"error": "The tool failed with RuntimeError."})]
    return _one_call(returning(RuntimeError("The key is 1234.")), differs=differs)


@feature
def tool_that_raises_value_error(app):
    differs = [TOOL_ERRORS.reads({"error": "An order is required."})]
    return _one_call(returning(ValueError("An order is required.")), differs=differs)


@feature
def failure_error_function(app):
    def explain(context, error):
        app.saw("explain", repr(error))
        return "Try later."

    return _one_call(returning(RuntimeError("Down."), failure_error_function=explain))


@feature
def failure_error_function_of_none(app):
    return _one_call(returning(RuntimeError("Down."), failure_error_function=None), fails=UserError)


@feature
def failure_error_function_for_invalid_arguments(app):
    def explain(context, error):
        app.saw("explain", type(error).__name__)
        return "Give an order id."

    return Case(Agent("desk", tools=[look_up(app, failure_error_function=explain)]), [call("look_up"), "Which?"])


@feature
def invalid_arguments(app):
    differs = [BAD_ARGUMENTS.reads({"error": "Invalid arguments for look_up: order_id: Field required"})]
    return Case(Agent("desk", tools=[look_up(app)]), [call("look_up"), "Which?"], differs=differs)


@feature
def unknown_tool(app):
    text = "Tool 'track' not found."
    differs = [UNKNOWN_TOOL.reads({"error": text}, instead_of=text)]
    return Case(Agent("desk", tools=[look_up(app)]), [call("track"), "Sorry."], differs=differs)


@feature
def tool_timeout(app):
    differs = [CUT_OFF.reads(UNKNOWN_OUTCOME, instead_of="Tool 'look_up' timed out after 0.005 seconds.")]
    return _one_call(_hanging(), differs=differs)


@feature
def tool_timeout_with_its_own_message(app):
    return _one_call(_hanging(timeout_error_function=lambda context, error: f"Slow: {type(error).__name__}"))


@feature
def tool_timeout_that_raises(app):
    return _one_call(_hanging(timeout_behavior="raise_exception"), fails=ToolTimeoutError)
