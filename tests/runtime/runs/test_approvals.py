import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import sinan_core as sinan
from sinan_core.client import Decision
from sinan_core.testing import Reply, call
from tests.support import kit
from tests.support.kit import events_in, outline, stored_text, until, usage_of

REFUND = call("refund", order="1")


def decide(client, run, approve=True, which=0, **more):
    decisions = [{"id": run.approvals[which].id, "approve": approve}]
    return client.http.post(f"/v1/runs/{run.run_id}/approvals", json={"decisions": decisions, **more})


def test_a_decision_is_applied_once(desk, effects):
    desk.model.script([REFUND, call("charge", order="2")], "done")
    run = desk.run("desk", "hi", session_id="s")
    assert (run.status, run.approvals[0].arguments, effects) == ("requires_action", {"order": "1"}, [("charge", "2")])

    with ThreadPoolExecutor() as pool:
        answers = [response.json() for response in pool.map(lambda _: decide(desk, run), range(4))]

    assert [(answer["response"], answer["usage"]) for answer in answers] == [("done", usage_of(2))] * 4
    assert effects == [("charge", "2"), ("refund", "1")]
    assert decide(desk, run, approve=False).json()["error"]["code"] == "already_decided"
    assert [kind for kind, _ in desk.published] == ["Run Paused", "Run Completed"]
    assert desk.published[0][1]["approvals"] == [{"id": run.approvals[0].id, "tool": "refund"}]


def test_calls_are_decided_one_by_one_and_a_rejection_reaches_the_model(desk, effects):
    desk.model.script([REFUND, call("refund", order="2")], "done")
    run = desk.run("desk", "hi")

    _, name, paused = events_in(decide(desk, run, stream=True))[-1]
    assert (name, [approval["arguments"] for approval in paused["approvals"]]) == ("requires_action", [{"order": "2"}])
    assert desk.reject(run.run_id, "Too late").tools_called == ["refund"]
    assert (json.loads(desk.model.requests[1].tool_results[1].output)["reason"], effects) == (
        "Too late",
        [("refund", "1")],
    )


def test_a_paused_session_refuses_http_and_parks_jobs(desk):
    desk.model.script(REFUND, "refunded", "next")
    run = desk.run("desk", "a", session_id="s")

    refused = desk.http.post("/v1/agents/desk/runs", json={"message": "b", "session_id": "s"})
    assert (refused.status_code, run.run_id in refused.json()["error"]["message"]) == (409, True)
    desk.send({"agent": "desk", "message": "c", "session_id": "s", "run_id": "c", "caller": "local"})
    until(lambda: desk.http.get("/v1/runs/c").json().get("status") == "queued")
    assert decide(desk, run, background=True).status_code == 202
    desk.wait("c")
    assert outline(desk.history("s"))[2:] == ["result: refunded 1", "assistant: refunded", "user: c", "assistant: next"]


def test_named_approvers_decide_and_see_only_the_call(make_sinan, catalog_of, effects):
    stack = make_sinan(
        catalog_of("tools: {refund: {needs_approval: true, approvers: [boss]}}", desk={"tools": ["refund"]})
    )
    stack.model.script(Reply("private", calls=[REFUND], reasoning=["private"]), "private")
    run, boss = stack.run("desk", "private", session_id="private"), stack.as_caller("boss")

    assert [decide(client, run).status_code for client in (stack, stack.as_caller("eve"))] == [403, 404]
    assert (boss.get(run.run_id).approvals, boss.http.get(f"/v1/runs/{run.run_id}/events").status_code) == (
        run.approvals,
        404,
    )
    seen = [boss.http.get(f"/v1/runs/{run.run_id}").text, decide(boss, run, stream=True).text]
    assert (stack.wait(run.run_id).response, effects) == ("private", [("refund", "1")])
    assert "private" not in "".join([*seen, boss.http.get(f"/v1/runs/{run.run_id}").text])


def test_an_undecided_approval_expires_and_frees_the_session(make_sinan, catalog_of, effects):
    stack = make_sinan(catalog_of(top={"limits": {"approval_hours": 2}}, desk={"tools": ["refund"]}))
    stack.model.script(REFUND, "hello")
    run = stack.run("desk", "a", session_id="s")

    stack.clock.skip(2 * 3600 + 1)
    stack.stack.poller.sweep()
    until(lambda: "Run Failed" in dict(stack.published))
    assert (stack.get(run.run_id).error_kind, decide(stack, run).status_code) == ("approval_expired", 409)
    assert (stack.run("desk", "b", session_id="s").response, effects) == ("hello", [])


RENAMED_ARGUMENT = """
@sinan.register_tool(name="pay")
async def pay({}: str) -> str:
    effect("pay")
    return "paid"
"""


@pytest.mark.parametrize(
    ("after", "argument", "approve", "outcome"),
    [
        (
            {"desk": {"tools": ["lookup", "pay"], "instructions": "New."}},
            "order",
            True,
            ("completed", None, [("pay",)]),
        ),
        ({"desk": {"tools": ["pay"]}}, "order", False, ("completed", None, [])),
        ({"desk": {"tools": ["pay"]}}, "account", True, ("failed", "catalog_changed", [])),
        ({"desk": {"tools": ["lookup"]}}, "order", True, ("failed", "catalog_changed", [])),
        ({"other": {"tools": ["pay"]}}, "order", True, ("failed", "catalog_changed", [])),
    ],
)
def test_a_run_paused_before_a_catalog_change(make_sinan, catalog_of, effects, after, argument, approve, outcome):
    before = catalog_of(
        "tools: {pay: {needs_approval: true}}", RENAMED_ARGUMENT.format("order"), desk={"tools": ["pay"]}
    )
    stack = make_sinan(before)
    stack.model.script(call("pay", order="1"), "done")
    run = stack.run("desk", "hi")

    stack.deploy(catalog_of(kit.TOOLS, RENAMED_ARGUMENT.format(argument), **after))
    ended = decide(stack, run, approve).json()

    assert (ended["status"], ended.get("error_kind"), effects) == outcome


CONTEXT_FACTORY = """
@sinan.register_context
def build(caller, context):
    return {"name": context["name"], "token": "tok" + "en-123"}
"""


def test_a_pause_stores_no_secret_and_the_context_is_rebuilt(make_sinan, catalog_of):
    desk = {"tools": ["dump", "expert"], "instructions": {"builder": "persona"}, "turn_budget": {"default_turns": 9}}
    stack = make_sinan(catalog_of(python=CONTEXT_FACTORY, desk=desk, expert={"tools": ["refund"]}))
    stack.model.script(call("dump", size=100_000), call("expert", input="go"), REFUND, "refunded", "done")
    run = stack.run("desk", "hi", context={"name": "Ada"})

    stored = stored_text(stack.stack)
    assert ("token-123" in stored, len(stored) < 175_000) == (False, True)
    assert stack.approve(run.run_id).usage == usage_of(5)
    assert stack.model.requests[-1].instructions == "You serve Ada.\n\nTurn budget: plan to finish within 9 turns."
    assert "7 of 9" in stack.model.requests[-1].steering


def test_a_guardrail_stops_a_call_before_anybody_is_asked(make_sinan, catalog_of):
    stack = make_sinan(catalog_of(desk={"tools": ["refund"], "guardrails": ["no_order_zero"]}))
    stack.model.script(call("refund", order="0"), "no")

    assert stack.run("desk", "hi").status == "completed"


async def test_library_callers_pause_and_resume_across_processes(catalog_of, model, effects, tmp_path):
    catalog = catalog_of(desk={"tools": ["refund"]})
    model.script(REFUND, "done", REFUND, "again", REFUND)

    def session():
        return sinan.SQLiteSessionStore(tmp_path / "chats.db").session("s")

    run = await sinan.chat("hi", "desk", session(), catalog=catalog)
    assert (await sinan.chat("and", "desk", session(), catalog=catalog))["error_kind"] == "session_busy"
    for _ in range(2):
        decisions = [{"id": run["approvals"][0]["id"], "approve": True}]
        assert (await sinan.resume(run["run_id"], decisions, session(), catalog=catalog))["response"] == "done"

    runner = sinan.BaseAgentRunner(catalog)
    with pytest.raises(sinan.ApprovalRequired) as paused:
        await runner.execute("desk", None, session(), input_text="more")
    decisions = [{"id": paused.value.run["approvals"][0]["id"], "approve": False}]
    assert await runner.resume(paused.value.run["run_id"], decisions, None, session()) == "again"

    run = await sinan.chat("hi", "desk", session(), catalog=catalog)
    assert ((await sinan.cancel(run["run_id"], session()))["status"], effects) == ("cancelled", [("refund", "1")])


def test_who_may_approve_follows_the_catalog_that_is_deployed(make_sinan, catalog_of, effects):
    def catalog(approver):
        tools = f"tools: {{refund: {{needs_approval: true, approvers: ['{approver}']}}}}"
        return catalog_of(tools, desk={"tools": ["expert"]}, expert={"tools": ["refund"]})

    stack = make_sinan(catalog("jwt:old"))
    stack.model.script(call("expert", input="go"), REFUND, "refunded", "done")
    run = stack.run("desk", "hi")

    stack.deploy(catalog("jwt:new"))

    assert (decide(stack.as_caller("jwt:old"), run).status_code, effects) == (403, [])
    assert stack.as_caller("jwt:new").get(run.run_id).approvals[0].approvers == ["jwt:new"]
    assert decide(stack.as_caller("jwt:new"), run).is_success
    assert (stack.wait(run.run_id).response, effects) == ("done", [("refund", "1")])


def test_one_approver_decides_while_the_others_tool_runs(make_sinan, catalog_of, effects):
    tools = "tools: {hang: {needs_approval: true, approvers: [a]}, refund: {needs_approval: true, approvers: [b]}}"
    stack = make_sinan(catalog_of(tools, desk={"tools": ["hang", "refund"]}))
    stack.model.script([call("hang"), REFUND], "done")
    run = stack.run("desk", "hi")

    assert decide(stack.as_caller("a"), run, background=True).status_code == 202
    until(lambda: effects)
    assert decide(stack.as_caller("b"), run, which=1, background=True).status_code == 202
    kit.RELEASED.set()

    assert (stack.wait(run.run_id).response, [name for name, _ in effects]) == ("done", ["hang", "refund"])


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["completed", "cancelled"])
def test_as_many_long_reasons_as_the_limits_allow_are_accepted(desk, ending):
    rng, letters = random.Random(0), [chr(code) for code in range(0x410, 0x450)]
    desk.model.script([REFUND] * 101, "done")
    run = desk.run("desk", "hi", session_id="s")
    decisions = [Decision(each.id, False, "".join(rng.choices(letters, k=2000))) for each in run.approvals[:100]]

    assert len(desk.approve(run.run_id, decisions).approvals) == 1
    assert (desk.reject if ending == "completed" else desk.cancel)(run.run_id).status == ending
    if ending == "completed":
        reasons = [json.loads(result)["reason"] for result in kit.results(desk.model.requests[1])]
        assert reasons == [*(decision.reason for decision in decisions), None]
