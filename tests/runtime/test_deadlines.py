import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from sinan_core.runtime.runs.request import Deadline
from sinan_core.testing import Reply, call
from tests.runtime.kit import events_in, outline, text_from, usage_of

RUNS = "/v1/agents/desk/runs"


@pytest.fixture
def one_call_each(monkeypatch, sinan_model):
    """Every invocation's time is nearly up once it has asked the model, however fast the machine is."""

    def at(killed_at):
        asked = len(sinan_model.requests)
        return type("Short", (Deadline,), {"near": property(lambda self: len(sinan_model.requests) > asked)})()

    monkeypatch.setattr(Deadline, "at", at)


def test_30_steps_across_many_invocations_with_a_reader_that_keeps_dropping(
    make_sinan, catalog_of, effects, one_call_each
):
    stack = make_sinan(catalog_of(desk={"tools": ["charge"], "max_turns": 40}))

    def step(request):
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
    assert len({event_id.split(".")[0] for event_id, _, _ in events}) >= 20


@pytest.fixture
def hurried(make_sinan):
    """A stack whose API has two seconds, after one turn that has paid for all first uses."""

    def stack(catalog, **options):
        stack = make_sinan(catalog, **options)
        stack.model.script("warm")
        assert stack.run("desk", "hi").success
        stack.model.requests.clear()
        stack.stack.gateway.timeout = 2
        return stack

    return stack


def test_a_plain_request_gets_202_and_the_run_goes_on_ahead_of_later_jobs(hurried, catalog_of):
    stack = hurried(catalog_of(desk={}), poll=False)
    stack.model.script(Reply(stall=True))
    stack.model.rule = lambda request: "+".join(request.user_texts)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(stack.http.post, RUNS, json={"message": "a", "session_id": "s"})
        stack.model.wait_for_requests(1)
        stack.send({"agent": "desk", "message": "b", "session_id": "s", "run_id": "b", "caller": "local"})

    assert (first.result().status_code, first.result().json()["status"]) == (202, "in_progress")
    stack.stack.poller.start()
    assert (stack.wait("b").response, stack.http.get(first.result().headers["Location"]).json()["response"]) == (
        "a+b",
        "a",
    )


def test_a_tool_that_outlives_the_deadline_is_reported_as_unknown_and_not_run_again(hurried, catalog_of, effects):
    stack = hurried(catalog_of(desk={"tools": ["slow"]}))
    stack.model.script(call("slow", seconds=2), "done")

    run = stack.http.get(f"/v1/runs/{stack.run('desk', 'hi').run_id}").json()

    [unknown] = run["unknown_outcomes"]
    assert effects == [("slow", unknown["idempotency_key"])]
    assert "unknown" in json.loads(stack.model.requests[1].tool_results[0].output)["error"]


def test_an_idempotent_tool_is_run_again_with_the_same_key(hurried, catalog_of, effects):
    stack = hurried(catalog_of("tools: {slow: {idempotent: true}}", desk={"tools": ["slow"]}))
    stack.model.script(call("slow", seconds=2), call("slow", seconds=0), "done")

    assert stack.run("desk", "hi", session_id="s").success
    assert (effects[0] == effects[1] != effects[2], outline(stack.history("s"))[2]) == (True, "result: slept")


def test_a_run_is_given_up_after_too_many_invocations(make_sinan, catalog_of, monkeypatch):
    monkeypatch.setattr("sinan_core.runtime.runs.execution.MAX_ATTEMPTS", 2)
    stack = make_sinan(catalog_of(desk={}), api_timeout=0.2, worker_timeout=0.4)
    stack.model.rule = lambda request: Reply(stall=True)

    assert stack.run("desk", "hi").error_kind == "interrupted"
