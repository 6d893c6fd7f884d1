"""Function tools: how they are declared, called and offered."""

import asyncio
import functools
from datetime import date
from typing import Literal

from agents import Agent, FunctionTool, ModelSettings, RunContextWrapper, Runner, function_tool
from agents.tool_context import ToolContext

from sinan_core.local.model.replies import Reply, ToolCall, call
from tests.parity.case import Case, feature
from tests.parity.differences import NESTED_USAGE
from tests.parity.parts import LOOK_UP, Customer, Order, look_up


@feature
def async_tool_and_a_later_turn(app):
    script = [Reply("Let me look.", [LOOK_UP]), "Shipped.", "Bye."]
    return Case(Agent("desk", tools=[look_up(app)]), script, ["Where is A1?", "Thanks"])


@feature
def sync_tool(app):
    @function_tool(name_override="sum")
    def add(a: int, b: int) -> int:
        """Add two numbers.

        Args:
            a: The first.
            b: The second.
        """
        app.saw("add", a, b)
        return a + b

    return Case(Agent("desk", tools=[add]), [call("sum", a=1, b=2), "3"])


@feature
def decorated_tool(app):
    def audited(function):
        @functools.wraps(function)
        async def wrapper(*args, **kwargs):
            app.saw("audit", function.__name__)
            return await function(*args, **kwargs)

        return wrapper

    @function_tool
    @audited
    async def look_up(order_id: str) -> str:
        return "Shipped."

    return Case(Agent("desk", tools=[look_up]), [LOOK_UP, "Shipped."])


@feature
def parallel_calls(app):
    second_began = asyncio.Event()

    @function_tool(timeout=5)
    async def first() -> str:
        await second_began.wait()
        app.saw("first")
        return "One."

    @function_tool
    async def second() -> str:
        app.saw("second")
        second_began.set()
        return "Two."

    return Case(Agent("desk", tools=[first, second]), [[call("first"), call("second")], "Done."])


@feature
def pydantic_and_default_arguments(app):
    @function_tool
    async def ship(order: Order, day: date, speed: Literal["slow", "fast"] = "slow", note: str | None = None) -> str:
        app.saw("ship", order, day, speed, note)
        return "Booked."

    booking = call("ship", order={"order_id": "A1", "total": 5}, day="2030-01-02")
    return Case(Agent("desk", tools=[ship]), [booking, "Booked."])


@feature
def non_strict_tool(app):
    @function_tool(strict_mode=False)
    async def tag(labels: dict[str, str], limit: int = 3) -> str:
        app.saw("tag", labels, limit)
        return "Tagged."

    return Case(Agent("desk", tools=[tag]), [call("tag", labels={"size": "L"}), "Tagged."])


@feature
def hand_made_tool(app):
    async def invoke(context, arguments):
        app.saw("invoke", context.tool_name, Order.model_validate_json(arguments))
        return "Saved."

    tool = FunctionTool("save", "Save an order.", Order.model_json_schema(), invoke)
    return Case(Agent("desk", tools=[tool]), [call("save", order_id="A1", total=5), "Saved."])


@feature
def context_object(app):
    @function_tool
    async def visit(context: ToolContext[Customer]) -> str:
        context.context.visits += 1
        app.saw("visit", context.context is customer, context.tool_call_id, context.agent.name, context.usage.requests)
        return f"Visit {context.context.visits}."

    customer = Customer("Ada")
    script = [ToolCall("visit", id="c1"), "One.", ToolCall("visit", id="c2"), "Two."]
    return Case(Agent("desk", tools=[visit]), script, ["Hello", "Again"], customer)


@feature
def tool_is_enabled(app):
    @function_tool
    async def sign_in(context: RunContextWrapper[Customer]) -> str:
        context.context.visits += 1
        return "Signed in."

    def signed_in(context, agent):
        app.saw("is_enabled", agent.name, context.context.visits)
        return context.context.visits > 0

    tools = [sign_in, look_up(app, is_enabled=signed_in), look_up(app, name_override="never", is_enabled=False)]
    return Case(Agent("desk", tools=tools), [call("sign_in"), LOOK_UP, "Shipped."], context=Customer("Ada"))


@feature
def tool_choice_is_reset(app):
    agent = Agent("desk", tools=[look_up(app)], model_settings=ModelSettings(tool_choice="required"))
    return Case(agent, [LOOK_UP, "Shipped.", LOOK_UP, "Still shipped."], ["Hello", "Again"])


@feature
def tool_choice_is_kept(app):
    settings = ModelSettings(tool_choice="look_up")
    agent = Agent("desk", tools=[look_up(app)], model_settings=settings, reset_tool_choice=False)
    return Case(agent, [LOOK_UP, "Shipped."])


@feature
def tool_that_runs_an_agent_itself(app):
    translator = Agent("translator", model="gpt-4o-mini", model_settings=ModelSettings(store=False))

    @function_tool
    async def translate(text: str) -> str:
        result = await Runner.run(translator, text)
        app.saw("translate", result.final_output)
        return result.final_output

    def count_the_inner_run(sdk):
        usage = sdk.turns[0].usage
        usage.update(requests=3, input_tokens=30, output_tokens=15, total_tokens=45)

    script = [call("translate", text="Hello"), "Salut", "Salut."]
    return Case(Agent("desk", tools=[translate]), script, differs=[NESTED_USAGE.so(count_the_inner_run)])
