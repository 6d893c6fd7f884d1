"""A catalog for the tests of every way in. Tools with effects note them in the file that $SHOP_LEDGER names."""

import os
import sys
from dataclasses import dataclass
from typing import Annotated, Literal

from agents import (
    GuardrailFunctionOutput,
    ToolGuardrailFunctionOutput,
    ToolOutputFileContent,
    ToolOutputImage,
    function_tool,
    input_guardrail,
    tool_input_guardrail,
)
from pydantic import Field

from sinan_core import current_run, register_guardrail, register_mcp_context, register_output, register_tool
from sinan_core.mcp import MCPContextFactory

print("loading the shop")


def note(entry):
    with open(os.environ["SHOP_LEDGER"], "a") as ledger:
        ledger.write(f"{entry}\n")
    return entry


def blocks(word):
    def check(data):
        if "explode" in data.context.tool_arguments:
            raise RuntimeError("the guardrail broke")
        if word in data.context.tool_arguments:
            return ToolGuardrailFunctionOutput.reject_content(f"No {word}.")
        return ToolGuardrailFunctionOutput.allow()

    return tool_input_guardrail(check)


register_guardrail(name="no_contraband")(blocks("ivory"))
register_guardrail(name="no_shouting")(blocks("LOUD"))


@register_guardrail
@input_guardrail
async def no_passwords(ctx, agent, message):
    return GuardrailFunctionOutput(None, "password" in message)


@register_output
@dataclass
class Ticket:
    urgent: bool


@register_tool
@function_tool(tool_input_guardrails=[blocks("stolen")])
def search(query: str, shelf: Literal["top", "low"] = "top", limit: Annotated[int, Field(ge=1, le=9)] = 3):
    print("searching")
    sys.stdout.write("an unfinished line")
    return {"found": note(f"search {query} {shelf} {limit}")}


@register_tool
async def whoami(ctx):
    return {"caller": current_run().caller, "context": ctx.context}


@register_tool
async def charge(amount: int):
    return note(f"charge {amount}")


@register_tool
async def refund(order: str):
    return note(f"refund {order}")


@register_tool
async def wire(amount: int):
    return note(f"wire {amount}")


async def is_large(ctx, arguments, call_id):
    return arguments["percent"] > 10


@register_tool
@function_tool(needs_approval=is_large)
async def discount(percent: int):
    return note(f"discount {percent}")


@register_tool
async def crash():
    raise RuntimeError("db://user:hunter2")


@register_tool
async def picture():
    sound = ToolOutputFileContent(file_data="data:audio/wav;base64,aGk=", filename="hi.wav")
    return [ToolOutputImage(image_url="data:image/png;base64,aGk="), sound]


@register_tool
async def hidden():
    return note("hidden")


@register_tool
async def unmarked():
    return note("unmarked")


@register_mcp_context
class Shop(MCPContextFactory):
    async def create_context(self):
        return {"opened_for": current_run().caller}

    async def cleanup(self, context):
        note("cleanup")
        if context["opened_for"] == "clumsy":
            raise RuntimeError("the clean-up broke")

    def get_resource_handlers(self):
        def notes(topic: str):
            if topic == "broken":
                raise RuntimeError("db://user:hunter2")
            return f"{current_run().caller} on {topic}"

        return {"shop://hours": lambda: "9 to 5", "shop://notes/{topic}": notes, "shop://payroll": lambda: "secret"}

    def get_prompt_handlers(self):
        def welcome(customer: str):
            if customer == "broken":
                raise RuntimeError("db://user:hunter2")
            return f"Welcome {customer}."

        return {"welcome": welcome}
