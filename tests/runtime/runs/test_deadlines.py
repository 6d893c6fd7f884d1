"""Runs that outlast an invocation. Time passes only when a test skips it."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from sinan_core.testing import Reply, call
from tests.support import kit
from tests.support.kit import NEARLY_UP, SHORT_INVOCATIONS, UP, events_in, outline, text_from, until, usage_of

RUNS = "/v1/agents/desk/runs"


@pytest.fixture
def hurried(make_sinan):
    return lambda catalog, **options: make_sinan(catalog, **SHORT_INVOCATIONS, **options)


@pytest.mark.slow
def test_30_steps_across_many_invocations_with_a_reader_that_keeps_dropping(hurried, catalog_of, effects):
    stack = hurried(catalog_of(desk={"tools": ["charge"], "max_turns": 40}))

    def step(request):
        stack.clock.skip(NEARLY_UP)
        number = len(request.tool_results)
        calls = [call("charge", order=str(number))] if number < 29 else []
        return Reply([f"Step {number}", ". "], calls=calls)

    stack.model.rule = step
    events = events_in(stack.http.post(RUNS, json={"message": "go", "session_id": "s", "stream": True}))
    assert events.pop()[1] == "handover"
    while events[-1][1] not in ("answer", "error"):
        path, headers = f"/v1/runs/{events[0][2]['run_id']}/events", {"Last-Event-ID": events[-1][0]}
        with stack.http.stream("GET", path, headers=headers) as response:
            some = itertools.islice(httpx2.EventSource(response), 3)
            events += [(event.id, event.event, event.json()) for event in some if event.event != "handover"]

    assert text_from(events) == "".join(f"Step {number}. " for number in range(30))
    assert (events[-1][2]["usage"], effects) == (usage_of(30), [("charge", str(number)) for number in range(29)])
    assert len({event_id.split(".")[0] for event_id, _, _ in events}) >= 30


def test_a_plain_request_gets_202_and_the_run_goes_on_ahead_of_later_jobs(hurried, catalog_of):
    stack = hurried(catalog_of(desk={}), poll=False)
    stack.model.script(Reply(stall=True))
    stack.model.rule = lambda request: "+".join(request.user_texts)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(stack.http.post, RUNS, json={"message": "a", "session_id": "s"})
        stack.model.wait_for_requests(1)
        stack.send({"agent": "desk", "message": "b", "session_id": "s", "run_id": "b", "caller": "local"})
        stack.clock.skip(UP)

    assert (first.result().status_code, first.result().json()["status"]) == (202, "in_progress")
    stack.stack.poller.start()
    assert stack.wait("b").response == "a+b"
    assert stack.http.get(first.result().headers["Location"]).json()["response"] == "a"


def outlive_the_deadline(stack, effects):
    """Run a turn whose first tool is still at work when its invocation ends."""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(stack.run, "desk", "hi", session_id="s")
        until(lambda: effects)
        stack.clock.skip(UP)
        until(lambda: any(made.operation == "SendMessage" for made in stack.aws_calls))
        kit.RELEASED.set()
    return running.result()


def test_a_tool_that_outlives_the_deadline_is_reported_as_unknown_and_not_run_again(hurried, catalog_of, effects):
    stack = hurried(catalog_of(desk={"tools": ["hang"]}))
    stack.model.script(call("hang"), "done")

    [unknown] = outlive_the_deadline(stack, effects).unknown_outcomes

    assert effects == [("hang", unknown["idempotency_key"])]
    assert "unknown" in json.loads(stack.model.requests[1].tool_results[0].output)["error"]


def test_an_idempotent_tool_is_run_again_with_the_same_key(hurried, catalog_of, effects):
    stack = hurried(catalog_of("tools: {hang: {idempotent: true}}", desk={"tools": ["hang"]}))
    stack.model.script(call("hang"), call("hang"), "done")

    assert outlive_the_deadline(stack, effects).success
    assert (effects[0] == effects[1] != effects[2], outline(stack.history("s"))[2]) == (True, "result: released")


def test_a_run_is_given_up_after_too_many_invocations(hurried, catalog_of, monkeypatch):
    monkeypatch.setattr("sinan_core.runtime.runs.giving_up.MAX_ATTEMPTS", 2)
    stack = hurried(catalog_of(desk={}))

    def never_in_time(request):
        stack.clock.skip(UP)
        return Reply(stall=True)

    stack.model.rule = never_in_time

    assert (stack.run("desk", "hi").error_kind, len(stack.model.requests)) == ("interrupted", 2)


def test_following_a_run_ends_with_a_handover_after_half_a_minute(make_sinan, catalog_of):
    """Lambda does not say that a reader has left, so nothing else would end the request."""
    stack, rest = make_sinan(catalog_of(desk={}), lease_seconds=3600), threading.Event()
    stack.model.script(Reply(["a", "b"], gate=rest))
    run = stack.submit("desk", "hi")

    with stack.http.stream("GET", f"/v1/runs/{run.run_id}/events") as response:
        events = iter(httpx2.EventSource(response))
        next(event for event in events if event.event == "text_delta")
        stack.clock.skip(30)
        assert [event.event for event in events] == ["handover"]
    rest.set()

    assert stack.wait(run.run_id).response == "ab"
