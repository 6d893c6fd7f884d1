"""A replay decides nothing anew: not which tools are enabled, nor whether a handoff's callback runs."""

import pytest
from agents import Agent, AgentHooks, RunContextWrapper, function_tool, handoff

import sinan_core as sinan
from sinan_core.testing import call
from tests.support.kit import results


def test_a_tool_that_has_disabled_itself_keeps_its_recorded_result(make_sinan, catalog_of, effects):
    @sinan.register_tool
    @function_tool(is_enabled=lambda ctx, agent: "paid" not in effects)
    async def pay():
        effects.append("paid")
        return "Paid."

    stack = make_sinan(catalog_of(desk={"tools": ["pay", "refund"]}))
    stack.model.script(call("pay"), call("refund", order="1"), "done")

    stack.approve(stack.run("desk", "hi").run_id)

    assert (results(stack.model.requests[2]), effects) == (["Paid.", "refunded 1"], ["paid", ("refund", "1")])
    assert [request.tool_names for request in stack.model.requests] == [["pay", "refund"], ["refund"], ["refund"]]


def test_an_approved_call_runs_though_what_enabled_it_is_not_rebuilt(make_sinan, catalog_of, effects):
    @sinan.register_tool
    async def verify(ctx: RunContextWrapper):
        ctx.context["verified"] = True

    @sinan.register_tool(needs_approval=True)
    @function_tool(is_enabled=lambda ctx, agent: "verified" in ctx.context)
    async def ship():
        effects.append("shipped")

    stack = make_sinan(catalog_of(desk={"tools": ["verify", "ship"]}))
    stack.model.script(call("verify"), call("ship"), "done")

    assert (stack.approve(stack.run("desk", "hi").run_id).tools_called, effects) == (["verify", "ship"], ["shipped"])


def test_a_call_of_a_tool_that_was_disabled_does_not_run_on_a_replay(make_sinan, catalog_of, effects):
    opened = []

    @sinan.register_tool
    @function_tool(is_enabled=lambda ctx, agent: bool(opened))
    async def ship():
        effects.append("shipped")

    stack = make_sinan(catalog_of(desk={"tools": ["ship", "refund"]}))
    stack.model.script([call("ship"), call("refund", order="1")], "done")
    run = stack.run("desk", "hi")
    opened.append(True)

    assert (stack.approve(run.run_id).response, effects) == ("done", [("refund", "1")])


@pytest.mark.usefixtures("catalog_of")
async def test_a_handoffs_callback_and_an_agents_hooks_run_once_across_a_pause(model, effects):
    class Hooks(AgentHooks):
        async def on_start(self, context, agent):
            effects.append("started")

    @function_tool(needs_approval=True)
    async def ship():
        effects.append("shipped")

    closer = Agent("closer", model="m", tools=[ship], hooks=Hooks())
    handed = handoff(closer, on_handoff=lambda ctx: effects.append("handed"), is_enabled=lambda ctx, agent: not effects)
    sinan.register_agent(Agent("front", model="m", handoffs=[handed]))
    session = sinan.AgentSession("s")
    model.script(call("transfer_to_closer"), call("ship"), "done")

    paused = await sinan.chat("hi", "front", session)
    decisions = [{"id": paused["approvals"][0]["id"], "approve": True}]
    run = await sinan.resume(paused["run_id"], decisions, session)

    assert (run["agent"], run["response"], effects) == ("closer", "done", ["handed", "started", "shipped"])


@pytest.mark.parametrize(
    "budget",
    [
        {"capabilities": ["turn_budget"]},
        {"capabilities": [{"name": "turn_budget", "config": {"default_turns": 9}}]},
        {"turn_budget": {"default_turns": 2}},
    ],
)
async def test_max_turns_holds_however_a_turn_budget_is_written(catalog_of, model, budget):
    model.rule = lambda request: call("lookup", order="1")

    run = await sinan.chat("hi", "desk", catalog=catalog_of(desk={"tools": ["lookup"], "max_turns": 2, **budget}))

    assert (run["error_kind"], len(model.requests)) == ("max_turns", 2)
