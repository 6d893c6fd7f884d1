"""Handoffs, within a turn and across turns."""

from agents import Agent, ModelSettings, handoff
from agents.extensions.handoff_filters import remove_all_tools

from sinan_core.local.model.replies import call
from tests.parity.case import Case, feature
from tests.parity.differences import CALL_ORDER, WHOLE_HISTORY
from tests.parity.parts import LOOK_UP, REFUND, Customer, Order, look_up, refund

TO_BILLING = call("transfer_to_billing")
TO_DESK = call("transfer_to_desk")
TWO_TURNS = ["Hello", "And then?"]


def _billing(**options):
    return Agent("billing", instructions="Explain invoices.", handoff_description="Knows invoices.", **options)


@feature
def plain_handoff(app):
    return Case(Agent("desk", handoffs=[_billing()]), [TO_BILLING, "Paid.", "Bye."], TWO_TURNS)


@feature
def handoff_object_and_a_later_turn(app):
    return Case(Agent("desk", handoffs=[handoff(_billing())]), [TO_BILLING, "Paid.", "Bye."], TWO_TURNS)


@feature
def on_handoff(app):
    link = handoff(_billing(), on_handoff=lambda context: app.saw("on_handoff", context.context.name))
    return Case(Agent("desk", handoffs=[link]), [TO_BILLING, "Paid."], context=Customer("Ada"))


@feature
def on_handoff_before_an_approval(app):
    link = handoff(_billing(tools=[refund(app)]), on_handoff=lambda context: app.saw("on_handoff"))
    return Case(Agent("desk", handoffs=[link]), [TO_BILLING, REFUND, "Refunded."])


@feature
def handoff_input_type(app):
    async def note(context, order):
        app.saw("on_handoff", order)

    link = handoff(_billing(), on_handoff=note, input_type=Order)
    return Case(Agent("desk", handoffs=[link]), [call("transfer_to_billing", order_id="A1", total=5), "Paid."])


@feature
def handoff_input_filter(app):
    def without_tools(data):
        app.saw("filter", len(data.input_history), len(data.pre_handoff_items), len(data.new_items))
        return remove_all_tools(data)

    agent = Agent("desk", tools=[look_up(app)], handoffs=[handoff(_billing(), input_filter=without_tools)])
    return Case(agent, [LOOK_UP, "Shipped.", LOOK_UP, TO_BILLING, "Paid."], TWO_TURNS)


@feature
def handoff_input_filter_and_a_later_turn(app):
    agent = Agent("desk", tools=[look_up(app)], handoffs=[handoff(_billing(), input_filter=remove_all_tools)])

    def with_the_handoff(sdk):
        last = sdk.requests[-1]
        if "input" in last:
            made = {"arguments": "{}", "call_id": "call_2", "id": "fc_3", "name": "transfer_to_billing"}
            last["input"][3]["id"] = "msg_4"  # ids are numbered as they appear
            last["input"][3:3] = [
                {**made, "status": "completed", "type": "function_call"},
                {"call_id": "call_2", "output": '{"assistant": "billing"}', "type": "function_call_output"},
            ]
        else:
            made = {"function": {"arguments": "{}", "name": "transfer_to_billing"}, "id": "call_1", "type": "function"}
            last["messages"][-2:-2] = [
                {"content": None, "role": "assistant", "tool_calls": [made]},
                {"content": '{"assistant": "billing"}', "role": "tool", "tool_call_id": "call_1"},
            ]

    return Case(agent, [LOOK_UP, TO_BILLING, "Paid.", "Bye."], TWO_TURNS, differs=[WHOLE_HISTORY.so(with_the_handoff)])


@feature
def nest_handoff_history(app):
    agent = Agent("desk", tools=[look_up(app)], handoffs=[handoff(_billing(), nest_handoff_history=True)])
    return Case(agent, ["Hi.", LOOK_UP, TO_BILLING, "Paid."], TWO_TURNS)


@feature
def handoff_name_overrides(app):
    link = handoff(Agent("Billing Team"), tool_name_override="escalate", tool_description_override="For money.")
    return Case(Agent("Front Desk", handoffs=[link, Agent("Sales Team")]), [call("escalate"), "Paid."])


@feature
def handoff_is_enabled(app):
    def for_regulars(context, agent):
        app.saw("is_enabled", agent.name)
        return context.context.visits > 0

    links = [handoff(_billing(), is_enabled=for_regulars), handoff(Agent("sales"), is_enabled=False)]
    return Case(Agent("desk", handoffs=links), [TO_BILLING, "Paid."], context=Customer("Ada", 1))


@feature
def handoff_cycle(app):
    desk = Agent("desk", instructions="Greet.")
    desk.handoffs = [_billing(handoffs=[desk])]
    return Case(desk, [TO_BILLING, "Paid.", TO_DESK, "Bye."], TWO_TURNS)


@feature
def tool_choice_after_a_handoff_and_back(app):
    desk = Agent("desk", tools=[look_up(app)], model_settings=ModelSettings(tool_choice="required"))
    desk.handoffs = [_billing(handoffs=[desk])]
    return Case(desk, [LOOK_UP, TO_BILLING, TO_DESK, "Done."])


@feature
def a_tool_and_two_handoffs_at_once(app):
    agent = Agent("desk", tools=[look_up(app)], handoffs=[_billing(), Agent("sales")])
    return Case(
        agent, [[LOOK_UP, TO_BILLING, call("transfer_to_sales")], "Paid.", "Bye."], TWO_TURNS, differs=[CALL_ORDER]
    )


@feature
def handoff_to_an_agent_with_an_output_type(app):
    agent = Agent("desk", handoffs=[_billing(output_type=Order, model="gpt-4o")])
    return Case(agent, [TO_BILLING, {"order_id": "A1", "total": 5}])
