"""Function tools that wait for a decision."""

from agents import Agent, ModelSettings

from sinan_core.local.model.replies import call
from tests.parity.case import Case, feature
from tests.parity.differences import CALL_ORDER, REJECTIONS, rejection
from tests.parity.parts import LOOK_UP, REFUND, look_up, refund


@feature
def approved(app):
    agent = Agent("desk", tools=[look_up(app), refund(app)])
    return Case(agent, [LOOK_UP, REFUND, "Refunded.", "Bye."], ["Refund A1", "Thanks"])


@feature
def rejected(app):
    differs = [REJECTIONS.reads(rejection(None), instead_of="Tool execution was not approved.")]
    return Case(Agent("desk", tools=[refund(app)]), [REFUND, "Sorry."], approve=False, differs=differs)


@feature
def rejected_with_a_reason(app):
    differs = [REJECTIONS.reads(rejection("Too late."), instead_of="Too late.")]
    return Case(
        Agent("desk", tools=[refund(app)]), [REFUND, "Sorry."], approve=False, reason="Too late.", differs=differs
    )


@feature
def approval_rule(app):
    async def only_a1(context, arguments, call_id):
        app.saw("rule", arguments)
        return arguments["order_id"] == "A1"

    return Case(Agent("desk", tools=[refund(app, only_a1)]), [call("refund", order_id="B2"), REFUND, "Refunded."])


@feature
def approvals_beside_a_free_call(app):
    agent = Agent("desk", tools=[look_up(app), refund(app)])
    return Case(agent, [[REFUND, LOOK_UP, call("refund", order_id="B2")], "Refunded."], differs=[CALL_ORDER])


@feature
def tool_choice_after_an_approval(app):
    agent = Agent("desk", tools=[refund(app)], model_settings=ModelSettings(tool_choice="required"))
    return Case(agent, [REFUND, "Refunded."])


@feature
def dynamic_instructions_around_an_approval(app):
    def instructions(context, agent):
        app.saw("instructions")
        return "Be brief."

    return Case(Agent("desk", instructions=instructions, tools=[refund(app)]), [REFUND, "Refunded."])
