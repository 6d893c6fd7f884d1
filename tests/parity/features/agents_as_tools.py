"""`Agent.as_tool` and its options."""

from agents import Agent, ModelSettings, RunConfig, UserError

from sinan_core.local.model.replies import HttpError, Reply, call
from tests.parity.case import Case, feature
from tests.parity.differences import ALREADY_RUN
from tests.parity.parts import LOOK_UP, REFUND, Customer, Order, WatchRun, look_up, refund

ASK = call("ask", input="Where is A1?")
ASK_ABOUT_ORDER = call("ask", order_id="A1", total=5)


def _desk(expert=None, **options):
    expert = expert or Agent("expert", instructions="Know things.")
    return Agent("desk", tools=[expert.as_tool("ask", "Ask the expert.", **options)])


@feature
def as_tool(app):
    expert = Agent("expert", instructions=lambda context, agent: f"Serve {context.context.name}.", tools=[look_up(app)])
    script = [ASK, LOOK_UP, "Shipped.", "It has shipped.", "Bye."]
    return Case(_desk(expert), script, ["Hello", "Thanks"], Customer("Ada"))


@feature
def as_tool_custom_output_extractor(app):
    async def extract(result):
        app.saw("extract", result.final_output, result.last_agent.name, [item.type for item in result.new_items])
        return result.final_output.order_id

    expert = Agent("expert", output_type=Order, tools=[look_up(app)])
    return Case(_desk(expert, custom_output_extractor=extract), [ASK, LOOK_UP, {"order_id": "A1", "total": 5}, "A1."])


@feature
def as_tool_parameters(app):
    return Case(_desk(parameters=Order), [ASK_ABOUT_ORDER, "Shipped.", "Done."])


@feature
def as_tool_input_builder(app):
    def build(options):
        app.saw("build", options["params"])
        return f"Tell me about {options['params']['order_id']}."

    return Case(_desk(parameters=Order, input_builder=build), [ASK_ABOUT_ORDER, "Shipped.", "Done."])


@feature
def as_tool_include_input_schema(app):
    return Case(_desk(parameters=Order, include_input_schema=True), [ASK_ABOUT_ORDER, "Shipped.", "Done."])


@feature
def as_tool_max_turns(app):
    desk = _desk(
        Agent("expert", tools=[look_up(app)]), max_turns=1, failure_error_function=lambda _, error: repr(error)
    )
    said = "MaxTurnsExceeded('Max turns (1) exceeded')"
    ours = f"{said}\nThe tools that it had already run have taken effect: do not repeat them. They are: look_up."
    return Case(desk, [ASK, LOOK_UP, "Sorry."], differs=[ALREADY_RUN.reads(ours, instead_of=said)])


@feature
def as_tool_hooks(app):
    desk = _desk(Agent("expert", tools=[look_up(app)]), hooks=WatchRun(app))
    return Case(desk, [ASK, LOOK_UP, "Shipped.", "Done."])


@feature
def as_tool_run_config(app):
    config = RunConfig(model="gpt-4o", model_settings=ModelSettings(temperature=0.1))
    return Case(_desk(run_config=config), [ASK, "Shipped.", "Done."])


@feature
def as_tool_is_enabled(app):
    return Case(_desk(is_enabled=lambda context, agent: context.context.visits > 0), ["Hi."], context=Customer("Ada"))


@feature
def as_tool_that_fails(app):
    report = {"status": "error", "error_type": "ModelRefusalError", "message": "The model refused to answer."}
    report["retry_hint"] = "The agent refused. Do not re-send this request: restate it or find another way."
    return Case(_desk(), [ASK, Reply(refusal="I cannot."), "Sorry."], differs=[ALREADY_RUN.reads(report)])


@feature
def as_tool_failure_error_function(app):
    def explain(context, error):
        app.saw("explain", type(error).__name__)
        return "The expert is away."

    return Case(_desk(failure_error_function=explain), [ASK, HttpError(401), "Sorry."])


@feature
def as_tool_failure_error_function_of_none(app):
    return Case(_desk(failure_error_function=None), [ASK, HttpError(401)], fails=UserError)


@feature
def as_tool_needs_approval(app):
    return Case(_desk(needs_approval=True), [ASK, "Shipped.", "Done."])


@feature
def approval_inside_as_tool(app):
    desk = _desk(Agent("expert", tools=[look_up(app), refund(app)]))
    return Case(desk, [ASK, LOOK_UP, REFUND, "Refunded.", "Done."])


@feature
def handoff_inside_as_tool(app):
    desk = _desk(Agent("expert", handoffs=[Agent("billing", instructions="Explain invoices.")]))
    return Case(desk, [ASK, call("transfer_to_billing"), "Paid.", "Done."])
