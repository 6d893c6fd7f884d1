"""Guardrails on input, output and tools."""

import asyncio
import json

from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    OutputGuardrailTripwireTriggered,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailTripwireTriggered,
    function_tool,
    input_guardrail,
    output_guardrail,
    tool_input_guardrail,
    tool_output_guardrail,
)

from sinan_core.local.model.replies import call
from tests.parity.case import Case, feature
from tests.parity.differences import (
    GUARDRAILS_STAY,
    INPUT_FIRST,
    REJECTED_MESSAGE,
    TOOL_DATA_JUDGED,
    VALIDATED_ARGUMENTS,
)
from tests.parity.parts import LOOK_UP, Order, look_up

ALLOW = ToolGuardrailFunctionOutput.allow()


def _on_input(app):
    @input_guardrail(run_in_parallel=False)
    async def no_secrets(context, agent, given):
        message = given if isinstance(given, str) else given[-1]["content"]
        app.saw("input", agent.name, message)
        return GuardrailFunctionOutput(None, "secret" in message)

    return [no_secrets]


def _on_output(app):
    @output_guardrail
    async def no_secrets(context, agent, output):
        app.saw("output", output)
        return GuardrailFunctionOutput(None, "secret" in str(output))

    return [no_secrets]


def _guarded_tool(app, before=ALLOW, after=ALLOW):
    @tool_input_guardrail
    def check_call(data):
        app.saw("tool_input", data.agent.name, data.context.tool_name, json.loads(data.context.tool_arguments))
        return before

    @tool_output_guardrail
    def check_result(data):
        app.saw("tool_output", data.output)
        return after

    return Agent(
        "desk", tools=[look_up(app, tool_input_guardrails=[check_call], tool_output_guardrails=[check_result])]
    )


@feature
def input_guardrail_passes(app):
    return Case(Agent("desk", input_guardrails=_on_input(app)), ["Hi.", "Bye."], ["Hello", "Thanks"])


@feature
def input_guardrail_trips(app):
    def forget_the_message(sdk):
        [body] = sdk.requests
        (body.get("input") or body["messages"]).remove({"role": "user", "content": "My secret"})

    agent, differs = Agent("desk", input_guardrails=_on_input(app)), [REJECTED_MESSAGE.so(forget_the_message)]
    return Case(agent, ["Hi."], ["My secret", "Hello"], fails=InputGuardrailTripwireTriggered, differs=differs)


@feature
def input_guardrail_in_parallel(app):
    @input_guardrail
    async def slow(context, agent, given):
        for _ in range(100):
            await asyncio.sleep(0)
        app.saw("input")
        return GuardrailFunctionOutput(None, False)

    def instructions(context, agent):
        app.saw("instructions")
        return "Be brief."

    agent = Agent("desk", instructions=instructions, input_guardrails=[slow])
    return Case(agent, ["Hi."], differs=[INPUT_FIRST.so(lambda sdk: sdk.log.reverse())])


@feature
def output_guardrail_passes(app):
    return Case(Agent("desk", output_type=Order, output_guardrails=_on_output(app)), [{"order_id": "A1", "total": 5}])


@feature
def output_guardrail_trips(app):
    return Case(Agent("desk", output_guardrails=_on_output(app)), ["A secret."], fails=OutputGuardrailTripwireTriggered)


@feature
def output_guardrail_with_a_tool(app):
    def judge_tool_data(sdk):
        ran, answer = sdk.log
        sdk.log = [("output", f"look_up {LOOK_UP.arguments_json}"), ran, ("output", "A1 has shipped."), answer]

    agent = Agent("desk", tools=[look_up(app)], output_guardrails=_on_output(app))
    return Case(agent, [LOOK_UP, "Shipped."], differs=[TOOL_DATA_JUDGED.so(judge_tool_data)])


@feature
def guardrails_across_a_handoff(app):
    def judge_both(sdk):
        sdk.log += [("output", "transfer_to_billing {}"), ("input", "billing", "Hello"), ("output", "Paid.")]

    agent = Agent(
        "desk", handoffs=[Agent("billing", input_guardrails=_on_input(app))], output_guardrails=_on_output(app)
    )
    return Case(agent, [call("transfer_to_billing"), "Paid."], differs=[GUARDRAILS_STAY.so(judge_both)])


@feature
def tool_guardrails_allow(app):
    return Case(_guarded_tool(app), [LOOK_UP, "Shipped."])


@feature
def tool_input_guardrail_rejects(app):
    return Case(_guarded_tool(app, before=ToolGuardrailFunctionOutput.reject_content("No.")), [LOOK_UP, "Sorry."])


@feature
def tool_output_guardrail_rejects(app):
    return Case(_guarded_tool(app, after=ToolGuardrailFunctionOutput.reject_content("No.")), [LOOK_UP, "Sorry."])


@feature
def tool_input_guardrail_trips(app):
    agent = _guarded_tool(app, before=ToolGuardrailFunctionOutput.raise_exception())
    return Case(agent, [LOOK_UP], fails=ToolInputGuardrailTripwireTriggered)


@feature
def tool_output_guardrail_trips(app):
    agent = _guarded_tool(app, after=ToolGuardrailFunctionOutput.raise_exception())
    return Case(agent, [LOOK_UP], fails=ToolOutputGuardrailTripwireTriggered)


@feature
def tool_input_guardrail_with_a_default_argument(app):
    @tool_input_guardrail
    def check(data):
        app.saw("tool_input", json.loads(data.context.tool_arguments))
        return ALLOW

    @function_tool(tool_input_guardrails=[check])
    async def pay(amount: int, currency: str = "EUR") -> str:
        return "Paid."

    def validated(sdk):
        sdk.log = [("tool_input", {"amount": 5, "currency": "EUR"})]

    return Case(
        Agent("desk", tools=[pay]), [call("pay", amount="5"), "Paid."], differs=[VALIDATED_ARGUMENTS.so(validated)]
    )
