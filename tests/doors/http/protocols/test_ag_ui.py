"""What is AG-UI's own. tests/front_ends has its stock client."""

from dataclasses import replace

import pytest

from sinan_core.testing import call
from tests.support import agency
from tests.support.protocols import AgUi, data_in


def test_interrupts_take_edits_and_refuse_what_does_not_fit(make_sinan, catalog_of, effects):
    stack = make_sinan(agency.catalog(catalog_of), poll=False)
    stack.model.script(call("refund", order="1"), call("book", city="Rome"))
    door = AgUi(stack)

    def resume(interrupt, status="resolved", **more):
        return door.post(resume=[{"interruptId": interrupt["id"], "status": status, **more}])

    [approval] = data_in(door.say("hi"))[-1]["outcome"]["interrupts"]
    assert approval["metadata"] == {"tool": "refund", "arguments": {"order": "1"}}
    assert resume(approval, payload={"approved": "yes"}).status_code == 422
    edited = resume(approval, payload={"approved": True, "editedArgs": {"order": "2"}})

    [question] = data_in(edited)[-1]["outcome"]["interrupts"]
    assert (question["message"], question["responseSchema"]) == ("Which day?", {"enum": ["Mon", "Tue"]})
    assert resume(question, payload="Sun").status_code == 422
    assert data_in(resume(question, "cancelled"))[-1]["outcome"] == {"type": "cancelled"}
    assert effects == [("refund", "2"), ("quote", "Rome")]


@pytest.mark.slow
def test_a_decision_counts_although_the_user_has_typed_since(make_sinan, catalog_of, effects):
    stack = make_sinan(agency.catalog(catalog_of), poll=False)
    stack.model.script(call("refund", order="1"), "Refunded.", "Here I am.")
    door = AgUi(stack)
    [approval] = data_in(door.say("hi"))[-1]["outcome"]["interrupts"]
    held = data_in(door.post())[1]["messages"]
    typed = {"id": "second", "role": "user", "content": "Hello?"}
    assert door.post(*held, typed).status_code == 409

    resume = [{"interruptId": approval["id"], "status": "resolved", "payload": {"approved": True}}]
    for _ in range(2):
        assert door.read(door.post(*held, typed, resume=resume)).texts == ["Refunded.", "Here I am."]
    assert ([turn.message for turn in stack.turns("s")], effects) == (["hi", "Hello?"], [("refund", "1")])


@pytest.mark.slow
def test_an_earlier_turns_result_does_not_answer_a_call_with_the_same_id(make_sinan, catalog_of):
    stack = make_sinan(agency.catalog(catalog_of), poll=False)
    stack.model.script(replace(call("locate"), id="call_0"), "Done.")
    door = AgUi(stack)
    earlier = [{"id": "t", "role": "tool", "toolCallId": "call_0", "content": "Lisbon"}]
    for _ in range(2):
        ending = data_in(door.say("And now?", before=earlier, tools=["locate"]))[-1]
        assert ending["outcome"].get("pendingToolCallIds") == ["call_0"]


@pytest.mark.slow
def test_running_again_does_not_start_a_turn_that_was_stopped_in_line(make_sinan, catalog_of, effects):
    stack = make_sinan(agency.catalog(catalog_of), poll=False)
    stack.model.script("Later.", call("charge", order="1"), "Charged.")
    door = AgUi(stack)
    queued = stack.http.post(
        "/v1/agents/desk/runs", json={"message": "Charge", "session_id": "s", "message_id": "m", "background": True}
    )
    assert queued.is_success
    stack.http.post("/v1/sessions/s/cancel")
    door.say("From another tab", id="second")

    assert data_in(door.say("Charge"))[-1]["outcome"] == {"type": "cancelled"}
    assert ([turn.response for turn in stack.turns("s")], effects) == ([None, "Later."], [])
