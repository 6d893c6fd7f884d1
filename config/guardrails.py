"""Checks on what customers write, what agents answer, and what tools are called with."""

import json
import re

from agents import (
    GuardrailFunctionOutput,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrailData,
    input_guardrail,
    output_guardrail,
    tool_input_guardrail,
)

from sinan_core import register_guardrail

CARD_NUMBER = re.compile(r"\b(?:\d[ -]?){14,15}\d\b")


def find_card_number(text: object) -> GuardrailFunctionOutput:
    return GuardrailFunctionOutput(output_info=None, tripwire_triggered=bool(CARD_NUMBER.search(str(text))))


@register_guardrail(description="Keeps card numbers away from the model and out of history")
@input_guardrail
async def blocks_card_numbers(ctx: object, agent: object, message: object) -> GuardrailFunctionOutput:
    return find_card_number(message)


# A match spans at most 31 characters, so the answer can stream that far behind what has been checked.
# Without `holdback`, it would be sent only once the whole of it had passed.
@register_guardrail(description="Stops an answer that holds a card number", holdback=32)
@output_guardrail
async def hides_card_numbers(ctx: object, agent: object, answer: object) -> GuardrailFunctionOutput:
    return find_card_number(answer)


@register_guardrail(description="Refuses a malformed order id before a tool or an approver sees it")
@tool_input_guardrail
def valid_order_id(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
    try:
        order_id = json.loads(data.context.tool_arguments)["order_id"]
    except (ValueError, TypeError, KeyError):
        return ToolGuardrailFunctionOutput.allow()  # No id to check; the tool validates its own arguments.
    if re.fullmatch(r"A[0-9]{4}", str(order_id)):
        return ToolGuardrailFunctionOutput.allow()
    return ToolGuardrailFunctionOutput.reject_content("An order id is the letter A and four digits, such as A1001.")
