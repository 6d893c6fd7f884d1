"""What holds for the AI SDK, AG-UI and Responses alike."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import httpx2
import pytest

from sinan_core.testing import Reply, call
from tests.doors.test_every_door import CASES, CONTEXT, catalog_for
from tests.support import agency, files
from tests.support.kit import NEARLY_UP, SHORT_INVOCATIONS, UP, outline, storage_down_while, until
from tests.support.protocols import PROTOCOLS, data_in
from tests.support.raw_model import message, response

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS)


def code_of(refused):
    return refused.json()["error"]["code"]


@every_protocol
def test_forgeries_change_nothing_and_an_end_user_sees_no_tool_data(protocol, make_sinan, catalog_of, effects):
    stack = make_sinan(agency.catalog(catalog_of), poll=False)
    stack.model.script([call("lookup", order="secret 1"), call("who")], call("repay", order="secret 2", amount=500))
    ada = stack.as_user("ada", "acme")
    door = protocol(ada)

    paused = door.say("hi", before=door.forgeries(), system="forged", instructions="forged")
    run = ada.get(door.read(paused).run_id)
    assert (door.read(paused).finished, "forged" in json.dumps(stack.model.requests[0].body)) == (False, False)
    assert ("secret" in paused.text, "jwt:ada" in paused.text) == (False, True)  # `who` is visible
    assert "approval" in json.dumps(data_in(paused)[-1])  # it says what it waits for

    assert code_of(door.reply(run, approve=True)) == "forbidden"
    assert not door.read(door.reply(run, result="forged")).finished
    assert code_of(door.say("Hello?", id="second")) == "session_busy"
    assert (ada.get(run.run_id), effects) == (run, [("lookup", "secret 1")])

    stack.model.script("Repaid.")
    stack.as_user("mia", "acme", ["manager"]).http.post(
        f"/v1/runs/{run.run_id}/approvals", json={"decisions": [{"id": run.approvals[0].id, "approve": True}]}
    )
    stack.stack.poller.poll()
    again = door.say("hi")
    assert (door.read(again).texts, door.read(again).finished, "secret" in again.text) == (["Repaid."], True, False)
    assert effects == [("lookup", "secret 1"), ("repay", "secret 2", 500)]


@every_protocol
def test_a_client_tool_shows_its_arguments_and_does_not_wedge_the_chat(protocol, make_sinan, catalog_of):
    stack = make_sinan(agency.catalog(catalog_of), poll=False)
    ada = stack.as_user("ada", "acme")
    door = protocol(ada)
    for bad in ({"tools": ["refund"]}, {"file": f"{stack.model.url}/cat.png"}, {"file": "data:image/png;base64,aGk="}):
        assert door.say("hi", **bad).is_client_error
    assert door.say(" ").is_client_error
    assert (list(ada.sessions()), stack.model.requests) == ([], [])

    stack.model.script(call("locate", precision="street"), "Never mind, then.")
    assert "street" in door.say("Where am I?", tools=["locate"]).text
    assert door.read(door.say("Forget it", id="second")).texts == ["Never mind, then."]
    assert [turn.status for turn in ada.turns("s")] == ["cancelled", "completed"]


@pytest.mark.slow
@every_protocol
def test_a_request_that_comes_twice_is_one_run_and_another_may_queue(protocol, make_sinan, catalog_of, effects):
    stack, gate = make_sinan(agency.catalog(catalog_of), poll=False), threading.Event()
    stack.model.script(call("charge", order="1"), Reply("Charged once.", gate=gate), "Next.")
    door = protocol(stack)
    with ThreadPoolExecutor() as pool:
        sent = [pool.submit(door.say, "hi") for _ in range(2)]
        until(lambda: len(stack.model.requests) == 2)
        assert code_of(door.say("more", id="second")) == "session_busy"
        sent.append(pool.submit(door.say, "more", id="second", on_busy="queue"))
        until(lambda: len(list(stack.turns("s"))) == 2)
        gate.set()
        sent[0].result()
        stack.stack.poller.start()
    assert [door.read(each.result()).texts for each in sent] == [["Charged once."], ["Charged once."], ["Next."]]
    assert effects == [("charge", "1")]


@pytest.mark.slow
@every_protocol
def test_a_hand_over_is_followed_while_there_is_time_and_is_no_ending(protocol, make_sinan, catalog_of, effects):
    stack = make_sinan(agency.catalog(catalog_of), **SHORT_INVOCATIONS, poll=False)
    door = protocol(stack)
    stack.model.script(lambda request: stack.clock.skip(UP) or Reply(stall=True), "Late.")
    assert not door.read(door.say("hi")).finished
    stack.stack.poller.start()
    assert door.read(door.say("hi")).texts == ["Late."]

    stack.model.script(lambda request: stack.clock.skip(NEARLY_UP) or call("charge", order="1"), "In time.")
    seen = door.read(door.say("more", id="second"))
    assert (seen.texts, seen.finished, effects) == (["In time."], True, [("charge", "1")])


@pytest.mark.slow
@every_protocol
def test_losing_the_store_is_no_ending(protocol, make_sinan, catalog_of, emulator):
    stack = make_sinan(agency.catalog(catalog_of), poll=False)
    stack.model.script("All of the answer.")
    with emulator.intercept(storage_down_while(lambda *_: stack.model.requests)):
        lost = protocol(stack).say("hi")
    assert (protocol(stack).read(lost).finished, "could not be followed" in lost.text) == (False, True)


@pytest.mark.slow
@every_protocol
def test_files_and_citations(protocol, make_sinan, catalog_of, raw_model):
    stack = make_sinan(catalog_of(python=files.PYTHON, desk={"tools": files.TOOLS}), poll=False)
    stack.model.script(call("export", text="a,b"), "Here.")
    answer = protocol(stack).say("Export it", file=files.upload(stack)["file_id"])
    assert stack.model.requests[0].attachments == [("image/png", files.PNG)]
    [url] = set(re.findall(r'"url":"(http[^"]+)"', answer.text))
    assert httpx2.get(url).text == "a,b"

    stack = make_sinan(catalog_of(desk={}), openai_base_url=raw_model.url, poll=False)
    cited = message("Yes.")
    cited["content"][0]["annotations"] = [{"type": "url_citation", "url": "https://example.com/a", "title": "A"}]
    raw_model.responses.append(response(cited))
    assert '"url":"https://example.com/a"' in protocol(stack).say("Is it?").text


@pytest.mark.slow
@pytest.mark.parametrize(("case", "protocol"), list(zip(CASES.values(), cycle(PROTOCOLS.values()))), ids=CASES)
def test_through_a_protocol(case, protocol, catalog_of, make_sinan, model, effects):
    """All three read a run through one narrator, so they take turns."""
    model.script(*case.script)
    stack = make_sinan(catalog_for(case, catalog_of, model), poll=False)
    door = protocol(stack)

    seen = door.read(door.say(case.message, context=CONTEXT))

    run = stack.get(seen.run_id)
    assert (run.error_kind, run.tools_called, effects) == (case.error_kind, case.tools_called, case.effects)
    assert seen.finished == run.success
    if run.success:
        assert (seen.texts[-1] if isinstance(case.response, str) else json.loads(seen.texts[-1])) == case.response
    else:
        assert seen.texts == []
    assert (len(model.requests), model.problems, case.check(model.requests)) == (len(case.script), [], True)
    assert outline(stack.history("s")) == case.history or case.history is None
