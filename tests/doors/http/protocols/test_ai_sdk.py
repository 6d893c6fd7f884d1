"""What is the AI SDK's own. tests/front_ends has its stock clients."""

import pytest

from sinan_core.testing import call
from tests.support import agency, files
from tests.support.protocols import AiSdk, data_in, of_type


@pytest.fixture
def stack(make_sinan, catalog_of):
    catalog = agency.catalog(catalog_of, desk={"tools": ["expert"]}, expert={"tools": ["refund"]})
    return make_sinan(catalog, poll=False, cors_origins=("http://localhost:3000",))


def test_a_repeated_edit_or_regeneration_is_one_run(stack):
    stack.model.rule = lambda request: f"Answer {len(stack.model.requests)}"
    door = AiSdk(stack)
    first = door.read(door.say("hi"))
    named = {"trigger": "regenerate-message", "messageId": first.run_id}
    keyed = {"trigger": "regenerate-message", "headers": {"Idempotency-Key": "once"}}
    for number, options in enumerate([named, keyed, {"messageId": "m", "text": "edited"}], 2):
        for _ in range(2):
            assert door.read(door.say(**{"text": "hi", **options})).texts == [f"Answer {number}"]
    assert [(turn.message, turn.response) for turn in stack.turns("s")] == [("edited", "Answer 4")]


def test_a_sub_agents_approval_is_a_call_of_its_own(stack, effects):
    stack.model.script(call("expert", input="go"), call("refund", order="1"), "Refunded.", "Done.")
    door = AiSdk(stack)
    assert stack.http.get(f"{door.path}/s/stream").status_code == 204
    door.say("hi")
    *_, paused = stack.http.get(f"{door.path}/s").json()["messages"]
    outer, inner = of_type(paused["parts"], "tool-expert", "tool-refund")
    assert (outer["state"], inner["state"], inner["input"]) == ("input-available", "approval-requested", {"order": "1"})

    inner |= {"state": "approval-responded", "approval": inner["approval"] | {"approved": True}}
    for _ in range(2):
        answer = door.post(paused)
        results = of_type(data_in(answer), "tool-output-available")
        assert [each["toolCallId"] for each in results] == [inner["toolCallId"], outer["toolCallId"]]
        assert (door.read(answer).texts, effects) == (["Done."], [("refund", "1")])
    assert door.post(paused | {"id": "run_other"}).status_code == 404


@pytest.mark.slow
def test_a_loaded_chat_comes_in_pages_and_its_message_with_a_file_can_be_regenerated(stack):
    stack.model.rule = lambda request: f"{len(request.attachments)} files"
    door = AiSdk(stack)
    stack.run("desk", "Not through this door", session_id="s")
    door.say("Look", file=files.upload(stack)["file_id"])
    newest = stack.http.get(f"{door.path}/s", params={"limit": 1}).json()
    earlier = stack.http.get(f"{door.path}/s", params={"cursor": newest["next"]}).json()["messages"]
    assert (earlier[0]["parts"][0]["text"], newest["messages"][0]["id"]) == ("Not through this door", "m")

    assert door.read(door.post(*earlier, newest["messages"][0], trigger="regenerate-message")).texts == ["1 files"]
    assert door.read(door.post(earlier[0], trigger="regenerate-message")).texts == ["0 files"]
    assert len(list(stack.turns("s"))) == 1


def test_a_browser_may_use_it(stack):
    stack.model.script("Hi.")
    origin = {"Origin": "http://localhost:3000"}
    headers = AiSdk(stack).say("hi", headers=origin).headers
    assert headers["x-vercel-ai-ui-message-stream"] == "v1"
    assert "x-vercel-ai-ui-message-stream" in headers["access-control-expose-headers"]
    asked = origin | {"Access-Control-Request-Method": "PATCH", "Access-Control-Request-Headers": "x-sinan-run"}
    assert stack.http.options("/v1/sessions/s", headers=asked).is_success


@pytest.mark.slow
def test_what_is_no_longer_asked_is_closed(make_sinan, catalog_of):
    agents = {"desk": {"tools": ["ask_user", "expert"]}, "expert": {"tools": ["refund"]}}
    stack = make_sinan(agency.catalog(catalog_of, **agents), poll=False)
    questions = [call("ask_user", question=each) for each in ("When?", "Where?")]
    stack.model.script([*questions, call("expert", input="go")], call("refund", order="1"))
    door = AiSdk(stack)
    door.say("hi")
    *_, paused = stack.http.get(f"{door.path}/s").json()["messages"]
    assert of_type(data_in(door.post(paused)), "tool-output-error") == []
    stack.http.post("/v1/sessions/s/cancel")

    answered, _ = of_type(paused["parts"], "tool-sinan_question")
    answered |= {"state": "output-available", "output": "Now"}
    closed = of_type(data_in(door.post(paused)), "tool-output-available", "tool-output-error")
    calls = [part["toolCallId"] for part in paused["parts"] if "toolCallId" in part]
    assert sorted(each["toolCallId"] for each in closed) == sorted(calls)


@pytest.mark.slow
def test_an_edit_may_come_with_the_messages_after_it(stack):
    stack.model.rule = lambda request: " ".join(request.user_texts)
    door = AiSdk(stack)
    for text in "abc":
        door.say(text, id=text)
    messages = [door.user("a", "a"), door.user("edited", "b"), door.user("c", "c")]
    assert door.read(door.post(*messages, messageId="b")).texts == ["a edited"]
