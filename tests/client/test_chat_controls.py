"""What a chat window does, through both Python clients."""

import pytest

from sinan_core.client import ApiError, Decision, Unreachable
from sinan_core.testing import call


def test_a_turn_is_replaced_rated_and_timed(client, sinan):
    sinan.model.rule = lambda request: " ".join(request.user_texts)
    first = client.run("greeter", "one", session_id="s")
    run = client.run("greeter", "uno", session_id="s", replace=first.run_id, message_id="m2")
    assert client.give_feedback(run.run_id, -1, "Too short").feedback.comment == "Too short"
    assert [(turn.response, turn.message_id, turn.feedback.score) for turn in client.turns("s")] == [("uno", "m2", -1)]
    assert client.remove_feedback(run.run_id).feedback is None
    timed = client.steps(run.run_id)
    assert ([step.kind for step in timed.steps], timed.started <= timed.ended) == (["model"], True)


def test_a_session_is_renamed_found_and_forked(client, sinan):
    sinan.model.script(call("transfer_to_clerk"), "First.", "Second.")
    client.run("lobby", "one", session_id="s")
    second = client.run("lobby", "two", session_id="s")
    fork = client.fork_session("s", before=second.run_id)
    assert [turn.response for turn in client.turns(fork.session_id)] == ["First."]
    client.update_session("s", title="Teapots & cups", metadata={"pinned": True})
    assert [each.session_id for each in client.sessions(search="cups &")] == ["s"]
    assert client.update_session("s", metadata=None).metadata is None
    state = client.session("s")
    assert (state.title, state.entry, state.agent) == ("Teapots & cups", "lobby", "clerk")


def test_a_fork_is_not_made_twice_when_its_answer_is_lost(client, sinan, proxy):
    sinan.model.script("Hello.")
    sinan.run("greeter", "Hi", session_id="s")
    proxy.alter = lambda *_: (None, b"", False)
    with pytest.raises(Unreachable):
        client.fork_session("s")
    assert len(list(sinan.sessions())) == 2


def test_a_paused_session_refuses_or_gives_way_to_a_message(client, sinan, ledger):
    sinan.model.script(call("refund", order="A1"), call("refund", order="A2"))
    paused = client.run("greeter", "Refund it", session_id="s")
    details = client.session("s")
    assert (details.status, details.run_id, details.detached) == ("requires_action", paused.run_id, [])
    with pytest.raises(ApiError, match="session_busy"):
        client.submit("greeter", "No, the other", session_id="s", on_busy="reject")
    other = client.run("greeter", "No, the other", session_id="s", on_busy="interrupt")
    assert [(run.run_id, run.status) for run in client.cancel_session("s")] == [(other.run_id, "cancelled")]
    assert (client.get(paused.run_id).status, ledger()) == ("cancelled", [])


def test_a_clients_tool_and_an_approval_are_answered_in_every_way(client, sinan, ledger):
    sinan.model.script(*[call("locate")] * 3, call("refund", order="A1"), "Done.")
    run = client.run("greeter", "Where am I?", tools=[{"name": "locate"}])
    run = client.answer(run.run_id, {run.client_calls[0].id: "Oslo"})
    run = client.answer_streamed(run.run_id, {run.client_calls[0].id: "Rome"}).result()
    client.submit_answers(run.run_id, {run.client_calls[0].id: "Lima"})
    client.wait(run.run_id)
    [waiting] = client.approvals()
    assert client.submit_decisions(run.run_id, [Decision(waiting.id, True)]).decisions[0].approve
    assert (client.wait(run.run_id).response, ledger()) == ("Done.", ["refund A1"])
    assert [result.output for result in sinan.model.requests[-1].tool_results] == ["Oslo", "Rome", "Lima", "refund A1"]
