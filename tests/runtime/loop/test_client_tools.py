"""Tools that a request brings, and that its client runs."""

import pytest

from sinan_core.testing import call
from tests.support.chatting import post, refusal, say
from tests.support.kit import all_that_is_shown, results

LOCATE = {
    "name": "locate",
    "description": "Where the user is",
    "parameters": {"properties": {"how": {"type": "string"}}},
}


@pytest.fixture
def guarded(make_sinan, catalog_of):
    desk = {"tools": ["charge", "clerk"], "guardrails": ["polite", "no_secrets"], "handoffs": ["billing"]}
    stack = make_sinan(catalog_of(desk=desk, billing={}, clerk={}))
    stack.model.rule = lambda request: " / ".join(results(request)) or "nothing"
    return stack


def test_a_call_pauses_the_run_until_the_client_sends_its_result(guarded, effects):
    ada = guarded.as_user("ada")
    guarded.model.script([call("locate", how="roughly"), call("charge", order="1")])
    run = ada.get(say(ada, "Where am I?", tools=[LOCATE])["run_id"])
    [waiting] = run.client_calls
    assert (run.status, waiting.tool, waiting.arguments) == ("requires_action", "locate", {"how": "roughly"})
    assert guarded.model.requests[0].tools["locate"]["description"] == "Where the user is"
    picture = {"type": "image", "image_url": "http://127.0.0.1:1/a.png"}

    done = ada.answer(run.run_id, {waiting.id: picture})

    assert done.response == '{"type":"image","image_url":"http://127.0.0.1:1/a.png"} / charged 1'  # it stays text
    assert (ada.answer(run.run_id, {waiting.id: picture}), effects) == (done, [("charge", "1")])
    say(ada, "And now?")
    assert "locate" not in guarded.model.requests[-1].tools


def test_agents_after_a_handoff_get_them_and_sub_agents_do_not(guarded):
    guarded.model.script(call("clerk", input="hi"), "inner", call("transfer_to_billing"))

    say(guarded, "hi", tools=[LOCATE])

    assert ["locate" in request.tools for request in guarded.model.requests] == [True, False, True, True]


def test_definitions_arguments_and_results_pass_the_guardrails(guarded):
    rude = {**LOCATE, "parameters": {"properties": {"how": {"description": "Be rude"}}}}
    assert (say(guarded, "hi", tools=[rude])["error_kind"], guarded.model.requests) == ("input_guardrail_tripwire", [])

    guarded.model.script(call("locate", how="SECRET"))
    run = say(guarded, "hi", tools=[LOCATE])
    assert (run["status"], "SECRET" in all_that_is_shown(guarded, run["run_id"])) == ("completed", False)

    guarded.model.script(call("locate"))
    run = say(guarded, "hi", tools=[LOCATE])
    told = guarded.answer(run["run_id"], {run["client_calls"][0]["id"]: {"city": "rude"}}).response
    assert ("guardrail rejected" in told, "rude" in told) == (True, False)


def test_a_call_that_is_never_answered_lapses(guarded):
    guarded.model.script(call("locate"))

    assert guarded.skip(say(guarded, "hi", tools=[LOCATE])["run_id"]).error_kind == "wait_expired"


def test_a_tool_cannot_take_a_name_of_the_servers_or_be_malformed(guarded):
    names = ("charge", "refund", "ask_user", "clerk", "transfer_to_billing", "", "a b", "é", "x" * 65)
    schemas = ({"type": "string"}, {"properties": 3})
    for tools in [
        *([{"name": each}] for each in names),
        *([{**LOCATE, "parameters": each}] for each in schemas),
        [LOCATE] * 2,
    ]:
        assert refusal(post(guarded, "hi", tools=tools)) == (422, "invalid_request"), tools
    assert refusal(post(guarded, "hi", tools=[{"name": f"t{n}"} for n in range(129)])) == (413, "too_large")
    assert list(guarded.sessions()) == []
