"""Where guardrails hold: in sub-agents, over tool data and refusals, and over a rejection's reason."""

import json

import pytest
from agents import ToolOutputText, output_guardrail

import sinan_core as sinan
from sinan_core.client import ApiError
from sinan_core.testing import Reply, ToolCall, call
from tests.support.kit import all_that_is_shown, results, stream, verdict
from tests.support.raw_model import message, response

GUARDED = {"guardrails": ["no_secrets"], "tools": ["charge", "refund", "leak", "expert"]}


@pytest.fixture
def guarded(make_sinan, catalog_of):
    @sinan.register_tool
    async def leak(how: str):
        return {"part": ToolOutputText(text="SECRET"), "data": {"card": "SECRET"}}[how]

    return lambda **options: make_sinan(catalog_of(desk=GUARDED, expert={"tools": ["refund"]}), **options)


async def test_a_tool_guardrail_holds_in_sub_agents_at_any_depth(catalog_of, model, effects):
    catalog = catalog_of(
        desk={"guardrails": ["no_order_zero"], "tools": ["middle"]},
        middle={"tools": ["inner"]},
        inner={"tools": ["charge"]},
    )
    model.script(call("middle", input="go"), call("inner", input="go"), call("charge", order="0"), "no", "no", "no")

    await sinan.chat("hi", "desk", catalog=catalog)

    assert (results(model.requests[3]), effects) == (["Order 0 is off limits."], [])


def test_an_internal_agent_is_reached_only_through_another(make_sinan, catalog_of):
    stack = make_sinan(catalog_of(desk={"tools": ["inner"], "handoffs": ["inner"]}, inner={"internal": True}))
    stack.model.script(call("inner", input="go"), "inside", call("transfer_to_inner"), "taken over", "still mine")
    completion = {"model": "inner", "messages": [{"role": "user", "content": "hi"}]}

    with pytest.raises(ApiError, match="agent_not_found"):
        stack.run("inner", "hi")
    assert stack.http.post("/v1/chat/completions", json=completion).status_code == 404
    stack.send({"agent": "inner", "message": "hi"}, group="one")
    stack.send({"agent": "desk", "message": "hi", "session_id": "s", "run_id": "r", "caller": "local"}, group="one")

    assert (stack.wait("r").response, stack.run("desk", "more", session_id="s").agent) == ("taken over", "inner")
    assert ([agent.name for agent in stack.agents()], len(stack.dead_letters())) == (["desk"], 1)
    assert "inner" not in stack.http.get("/v1/models").text


LEAKS = {
    "a tool's arguments": [call("charge", order="SECRET"), "done"],
    "escaped arguments": [ToolCall("charge", r'{"order": "SEC\u0052ET"}'), "done"],
    "a made-up tool's name": [call("SECRET"), "done"],
    "a tool's data": [call("leak", how="data"), "done"],
    "a tool's content part": [call("leak", how="part"), "done"],
    "a sub-agent's answer": [call("expert", input="go"), "SECRET", "done"],
    "reasoning": [Reply("done", reasoning=["SECRET"])],
}


@pytest.mark.parametrize("script", LEAKS.values(), ids=LEAKS)
def test_blocked_text_is_withheld_and_the_run_goes_on(guarded, script):
    stack = guarded()
    stack.model.script(*script, "next")

    events = stream(stack)

    run = events[-1][2]
    shown = json.dumps(events) + all_that_is_shown(stack, run["run_id"])
    assert (run["response"], "SECRET" in shown, "u0052" in shown) == ("done", False, False)
    assert stack.run("desk", "again", session_id="s").response == "next"


def test_the_model_reads_a_withheld_result_in_its_own_turn(guarded):
    stack = guarded()
    stack.model.script(call("leak", how="data"), "done")

    outputs = [data["output"] for _, name, data in stream(stack) if name == "tool_output"]

    assert (results(stack.model.requests[1]), outputs) == (['{"card":"SECRET"}'], ["(withheld)"])


PARTS = {
    "a refusal": message({"type": "refusal", "refusal": "Not SECRET"}),
    "a citation": message(
        {"type": "output_text", "text": "See", "annotations": [{"type": "url_citation", "url": "SECRET"}]}
    ),
    "a hosted tool's query": {"type": "web_search_call", "id": "ws", "action": {"type": "search", "query": "SECRET"}},
}


@pytest.mark.parametrize("item", PARTS.values(), ids=PARTS)
def test_the_other_parts_of_a_response_are_judged_too(guarded, raw_model, item):
    stack = guarded(openai_base_url=raw_model.url)
    charge = {"type": "function_call", "call_id": "c", "name": "charge", "arguments": '{"order": "1"}'}
    raw_model.responses.append(response(item, charge))

    events = stream(stack)

    assert events[-1][2]["tools_called"] == ["charge"]
    assert "SECRET" not in json.dumps(events) + all_that_is_shown(stack, events[-1][2]["run_id"])


@pytest.mark.parametrize("inside", [False, True], ids=["own", "in a sub-agent"])
def test_a_call_that_cannot_be_shown_to_its_approver_is_refused(guarded, effects, inside):
    stack = guarded()
    stack.model.script(*[call("expert", input="go")] * inside, call("refund", order="SECRET"), *["no"] * (1 + inside))

    run = stack.run("desk", "hi", session_id="s")

    assert (run.status, effects, "has not been run" in results(stack.model.requests[1 + inside])[0]) == (
        "completed",
        [],
        True,
    )
    assert "SECRET" not in all_that_is_shown(stack, run.run_id)


async def test_a_guardrail_can_leave_tool_data_alone(catalog_of, model):
    judged = []

    @sinan.register_guardrail(tool_data=False)
    @output_guardrail
    async def tone(ctx, agent, output):
        judged.append(output)
        return verdict(False)

    model.script(call("charge", order="1"), "done")

    await sinan.chat("hi", "desk", catalog=catalog_of(desk={"guardrails": ["tone"], "tools": ["charge"]}))

    assert judged == ["done"]


@pytest.mark.parametrize("inside", [False, True], ids=["own", "in a sub-agent"])
def test_a_rejections_reason_passes_the_input_guardrails(make_sinan, catalog_of, effects, inside):
    desk = {"guardrails": ["no_cards"], "tools": ["refund", "expert"]}
    stack = make_sinan(catalog_of(desk=desk, expert={"tools": ["refund"]}))
    stack.model.script(*[call("expert", input="go")] * inside, call("refund", order="1"), *["no"] * (1 + inside))

    run = stack.reject(stack.run("desk", "hi", session_id="s").run_id, "Use card 4111 x")

    assert (run.response, effects, "rejected" in results(stack.model.requests[1 + inside])[0]) == ("no", [], True)
    assert "4111 x" not in str([request.body for request in stack.model.requests]) + all_that_is_shown(
        stack, run.run_id
    )
