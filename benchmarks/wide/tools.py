"""The Python half of the catalog that `features.py` writes."""

import base64
import random
import re
from functools import cache

from agents import GuardrailFunctionOutput, ToolGuardrailFunctionOutput
from pydantic import BaseModel

from sinan_core import current_run, register_guardrail, register_output, register_tool

TOOLS = 100
GUARDRAILS = 50
CARD_NUMBER = re.compile(r"\b(?:\d[ -]?){14,15}\d\b")


class Line(BaseModel):
    sku: str
    quantity: int


@register_output
class Invoice(BaseModel):
    lines: list[Line]


def lookup_order(order_id: str) -> str:
    return f"Order {order_id} has shipped."


@cache
def _report(size: int) -> str:
    return base64.b32encode(random.Random(size).randbytes(size))[:size].decode()


@register_tool
def export(size: int) -> str:
    """Export a report of this many characters."""
    return _report(size)


@register_tool(resumable=True)
async def fulfil(size: int) -> str:
    """Take this many steps."""
    for number in range(size):
        await current_run().step("pack", lookup_order, str(number))
    return "Packed."


@register_tool(resumable=True)
async def interview(size: int) -> str:
    """Ask this many questions, one after another."""
    for number in range(size):
        await current_run().ask(f"What is item {number}?")
    return "Asked."


register_tool("refund_later", "Refund an order.", needs_approval=True, detached=True)(lookup_order)


async def passes(context: object, agent: object, text: object) -> GuardrailFunctionOutput:
    return GuardrailFunctionOutput(output_info=None, tripwire_triggered=False)


async def has_no_card_number(context: object, agent: object, text: str) -> GuardrailFunctionOutput:
    return GuardrailFunctionOutput(output_info=None, tripwire_triggered=bool(CARD_NUMBER.search(text)))


async def allows(data: object) -> ToolGuardrailFunctionOutput:
    return ToolGuardrailFunctionOutput.allow()


for name in ["lookup_order", "refund", *(f"lookup_{number}" for number in range(TOOLS))]:
    register_tool(name, "Look up an order by its id.")(lookup_order)
register_guardrail("growing", category="output", holdback=32)(has_no_card_number)
for number in range(GUARDRAILS):
    for category, check in (("input", passes), ("output", passes), ("tool_input", allows)):
        register_guardrail(f"{category}_{number}", category=category)(check)
