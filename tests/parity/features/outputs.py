"""The final output: its type, and when a tool's result is it."""

from agents import Agent, AgentOutputSchema, ModelBehaviorError, StopAtTools, ToolsToFinalOutputResult

from sinan_core.local.model.replies import call
from tests.parity.case import Case, feature
from tests.parity.differences import JSON_RESULTS
from tests.parity.parts import LOOK_UP, REFUND, Customer, Order, look_up, refund, returning

ORDER = Order(order_id="A1", total=5)


@feature
def pydantic_output(app):
    script = ['{"order_id": "A1",  "total": 5}', {"order_id": "A2", "total": 6}]
    return Case(Agent("desk", output_type=Order), script, ["Hello", "Another"])


@feature
def dataclass_output(app):
    return Case(Agent("desk", output_type=Customer), [{"response": {"name": "Ada", "visits": 2}}])


@feature
def list_output(app):
    return Case(Agent("desk", output_type=list[Order]), [{"response": [ORDER.model_dump()]}])


@feature
def non_strict_output(app):
    schema = AgentOutputSchema(dict[str, int], strict_json_schema=False)
    return Case(Agent("desk", output_type=schema), [{"tea": 2}])


@feature
def output_that_does_not_fit(app):
    return Case(Agent("desk", output_type=Order), [{"order_id": "A1"}], fails=ModelBehaviorError)


@feature
def stop_on_first_tool(app):
    agent = Agent("desk", tools=[look_up(app)], tool_use_behavior="stop_on_first_tool")
    return Case(agent, [LOOK_UP, "Bye."], ["Hello", "Thanks"])


@feature
def stop_on_first_tool_with_a_typed_result(app):
    differs = [JSON_RESULTS.so(lambda sdk: setattr(sdk.turns[0], "output", ORDER.model_dump_json()))]
    return Case(
        Agent("desk", tools=[returning(ORDER)], tool_use_behavior="stop_on_first_tool"), [LOOK_UP], differs=differs
    )


@feature
def stop_on_first_tool_with_an_output_type(app):
    agent = Agent("desk", tools=[returning(ORDER)], tool_use_behavior="stop_on_first_tool", output_type=Order)
    return Case(agent, [LOOK_UP])


@feature
def stop_at_tools(app):
    behavior = StopAtTools(stop_at_tool_names=["refund"])
    return Case(Agent("desk", tools=[look_up(app), refund(app, False)], tool_use_behavior=behavior), [LOOK_UP, REFUND])


@feature
def tool_use_behavior_function(app):
    def decide(context, results):
        app.saw("decide", [(result.tool.name, result.output) for result in results])
        return ToolsToFinalOutputResult(results[0].tool.name == "refund", "All done.")

    agent = Agent("desk", tools=[look_up(app), refund(app, False)], tool_use_behavior=decide)
    return Case(agent, [call("look_up", order_id="A2"), REFUND])


@feature
def tool_use_behavior_function_with_a_typed_result(app):
    def decide(context, results):
        app.saw("decide", results[0].output)
        return ToolsToFinalOutputResult(True, results[0].output)

    return Case(Agent("desk", tools=[returning(ORDER)], tool_use_behavior=decide, output_type=Order), [LOOK_UP])
