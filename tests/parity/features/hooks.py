"""`AgentHooks`."""

from agents import Agent, AgentHooks

from sinan_core.local.model.replies import call
from tests.parity.case import Case, feature
from tests.parity.differences import STARTS_ONCE
from tests.parity.parts import LOOK_UP, REFUND, Order, WatchAgent, look_up, refund, returning


@feature
def agent_hooks(app):
    agent = Agent("desk", instructions="Be brief.", tools=[look_up(app)], hooks=WatchAgent(app))
    return Case(agent, [LOOK_UP, "Shipped.", "Bye."], ["Hello", "Thanks"])


@feature
def agent_hooks_across_a_handoff(app):
    agent = Agent("desk", handoffs=[Agent("billing", hooks=WatchAgent(app))], hooks=WatchAgent(app))
    return Case(agent, [call("transfer_to_billing"), "Paid."])


@feature
def agent_hooks_around_an_approval(app):
    def start_once(sdk):
        del sdk.log[sdk.log.index(("start", "desk"), 1)]

    agent = Agent("desk", tools=[refund(app)], hooks=WatchAgent(app))
    return Case(agent, [REFUND, "Refunded."], differs=[STARTS_ONCE.so(start_once)])


@feature
def hooks_read_the_usage_so_far(app):
    class Count(AgentHooks):
        async def on_llm_end(self, context, agent, response):
            app.saw("llm_end", response.usage.total_tokens, context.usage.total_tokens)

        async def on_end(self, context, agent, output):
            app.saw("end", context.usage.total_tokens)

    return Case(Agent("desk", tools=[look_up(app)], hooks=Count()), [LOOK_UP, "Shipped."])


@feature
def agent_hooks_with_typed_values(app):
    agent = Agent("desk", tools=[returning(42)], output_type=Order, hooks=WatchAgent(app))
    return Case(agent, [LOOK_UP, {"order_id": "A1", "total": 42}])


@feature
def hooks_get_the_agent_and_tool_themselves(app):
    class Identify(AgentHooks):
        async def on_start(self, context, agent):
            app.saw("start", agent is desk, agent.model)

        async def on_tool_start(self, context, agent, tool):
            app.saw("tool_start", agent is desk, tool is desk.tools[0])

    desk = Agent("desk", model="gpt-4o-mini", tools=[look_up(app)], hooks=Identify())
    return Case(desk, [LOOK_UP, "Shipped."])
