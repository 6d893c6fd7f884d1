import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sinan_core.local.emulator import AwsError
from sinan_core.testing import HttpError, Reply, call
from tests.support.kit import outline, until, usage_of

DONE = {"batchItemFailures": []}


@pytest.fixture
def manual(make_sinan, catalog_of):
    """A stack whose queue is polled by hand, with a model that repeats all that the user has said."""
    stack = make_sinan(catalog_of(desk={"tools": ["charge", "refund"]}), poll=False, lease_seconds=5)
    stack.model.rule = lambda request: "+".join(request.user_texts)
    return stack


def job(text, session="s", **more):
    return {"agent": "desk", "message": text, "session_id": session, "run_id": text, "caller": "local", **more}


def standard_records(*jobs):
    attributes = {"ApproximateReceiveCount": "1"}
    return [
        {"messageId": f"m{n}", "receiptHandle": "h", "body": json.dumps(j), "attributes": attributes}
        for n, j in enumerate(jobs)
    ]


def test_a_bare_job_takes_its_id_from_the_message_and_belongs_to_the_queue(desk):
    desk.model.script("done")

    assert desk.as_caller("queue").wait(desk.send({"agent": "desk", "message": "hi"})).response == "done"


def test_warm_invocations_all_answer(manual):
    for number in range(6):
        manual.send(job(f"r{number}", f"s{number}"))
        assert (manual.stack.poller.poll(), manual.get(f"r{number}").response) == (DONE, f"r{number}")


def test_sessions_run_at_once_and_each_in_order_on_a_standard_queue(manual):
    together = threading.Barrier(3, timeout=10)

    def answer(request):
        together.wait()
        return "+".join(request.user_texts)

    manual.model.rule = answer
    records = standard_records(*(job(f"{session}{turn}", session) for turn in (1, 2) for session in "abc"))

    assert manual.stack.poller.workers.invoke({"Records": [*records, records[0]]}) == DONE
    assert [manual.get(f"{session}2").response for session in "abc"] == ["a1+a2", "b1+b2", "c1+c2"]
    assert len(manual.model.requests) == 6


def test_a_message_that_can_never_work_goes_to_the_dead_letter_queue_and_holds_up_nothing(manual):
    bodies = [job("a"), "not json", job("b", agent="nobody"), job("c", colour=1), job("a", message="other"), job("d")]
    for body in bodies:
        manual.send(body, group="one")

    assert manual.stack.poller.poll() == DONE
    assert manual.get("d").response == "a+d"
    letters = {
        letter["MessageAttributes"]["reason"]["StringValue"].split(":")[0]: letter["Body"]
        for letter in manual.dead_letters()
    }
    assert letters.keys() == {"invalid_json", "agent_not_found", "invalid_request", "idempotency_conflict"}
    assert letters["invalid_json"] == "not json"


def test_a_job_that_cannot_be_stored_is_handed_back_with_those_behind_it(manual):
    ids = [manual.send(job(text)) for text in "ab"]

    def deny(call, proceed):
        if call.service == "dynamodb":
            raise AwsError("AccessDeniedException")
        return proceed()

    with manual.emulator.intercept(deny):
        assert manual.stack.poller.poll() == {"batchItemFailures": [{"itemIdentifier": id_} for id_ in ids]}
    assert (manual.stack.poller.poll(), manual.get("b").response) == (DONE, "a+b")


def test_a_failure_after_a_charge_is_retried_without_charging_again(desk, effects):
    desk.model.script(call("charge", order="1"), HttpError(500), HttpError(429), "done")
    desk.send(job("first"))
    desk.model.rule = lambda request: "+".join(request.user_texts)

    assert desk.job("desk", "second", session_id="s").response == "first+second"
    assert (desk.get("first").usage, effects) == (usage_of(2), [("charge", "1")])
    assert outline(desk.history("s"))[:4] == ["user: first", "call: charge", "result: charged 1", "assistant: done"]


def test_a_job_that_keeps_failing_ends_failed(desk):
    desk.model.rule = lambda request: HttpError(503)

    run = desk.job("desk", "hi")

    assert (run.status, run.error_kind, len(desk.model.requests), desk.dead_letters()) == (
        "failed",
        "provider_error",
        4,
        [],
    )
    assert [kind for kind, _ in until(lambda: desk.published)] == ["Run Failed"]


def test_jobs_wait_in_the_table_behind_a_running_turn(manual):
    manual.model.script(Reply(["x", "y"], gate=(gate := threading.Event())))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(manual.run, "desk", "a", session_id="s")
        manual.model.wait_for_requests(1)
        manual.send(job("b"))
        assert (manual.stack.poller.poll(), manual.get("b").status) == (DONE, "queued")
        gate.set()
        running.result()

    assert manual.http.post("/v1/agents/desk/runs", json={"message": "c", "session_id": "s"}).status_code == 409
    assert (manual.stack.poller.poll(), manual.get("b").response) == (DONE, "a+b")


def test_an_accepted_job_survives_the_loss_of_its_message(make_sinan, catalog_of):
    stack = make_sinan(catalog_of(desk={}))
    stack.model.script("done")

    def lose(call, proceed):
        if call.service == "sqs" and call.source == "api":
            raise AwsError("AccessDenied")
        return proceed()

    with stack.emulator.intercept(lose):
        run = stack.submit("desk", "hi")
        stack.clock.skip(stack.stack.settings.lease_seconds + 1)
        stack.stack.poller.sweep()
        assert stack.wait(run.run_id).response == "done"


@pytest.mark.slow
def test_200_turns_over_20_sessions_by_both_doors_stay_whole_and_in_order(make_sinan, catalog_of):
    stack = make_sinan(catalog_of(desk={}))
    stack.model.rule = lambda request: f"{request.user_text} after {len(request.user_texts) - 1}"

    def converse(session):
        for turn in range(10):
            send = stack.run if (session + turn) % 2 else stack.job
            assert send("desk", f"{session}.{turn}", session_id=f"s{session}").success
        return outline(stack.history(f"s{session}"))

    with ThreadPoolExecutor(20) as pool:
        histories = list(pool.map(converse, range(20)))

    assert histories == [
        [line for turn in range(10) for line in (f"user: {s}.{turn}", f"assistant: {s}.{turn} after {turn}")]
        for s in range(20)
    ]
    assert len(stack.model.requests) == 200


def test_a_running_batch_is_hidden_for_one_lease_at_a_time(make_sinan, catalog_of):
    stack, rest = make_sinan(catalog_of(desk={}), lease_seconds=300), threading.Event()
    stack.model.script(Reply("done", gate=rest))
    run_id = stack.send({"agent": "desk", "message": "hi", "caller": "local"})

    def hidings():
        changes = [made for made in stack.aws_calls if made.operation == "ChangeMessageVisibilityBatch"]
        return [entry["VisibilityTimeout"] for made in changes for entry in made.params["Entries"]]

    stack.model.wait_for_requests(1)
    until(hidings)
    stack.clock.skip(100)
    until(lambda: len(hidings()) == 2)
    rest.set()

    assert (stack.wait(run_id).response, set(hidings()), len(stack.model.requests)) == ("done", {300}, 1)


def test_a_quick_job_frees_its_session_without_waiting_for_its_batch(manual):
    rest = threading.Event()
    manual.model.rule = lambda request: Reply(
        "+".join(request.user_texts), gate=rest if request.user_text == "slow" else None
    )
    for text, session in [("slow", "other"), ("a", "s")]:
        manual.send(job(text, session))
    batch = manual.stack.poller.receive()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(manual.stack.poller.deliver, batch)
        try:
            manual.wait("a")
            manual.send(job("b"))
            assert until(manual.stack.poller.poll) == DONE
            assert manual.run("desk", "c", session_id="s").response == "a+b+c"
        finally:
            rest.set()

    assert (len(batch), running.result(), manual.get("slow").response) == (2, DONE, "slow")


def test_a_retry_is_timed_from_its_failure_and_not_from_the_end_of_its_batch(make_sinan, catalog_of):
    stack, rest = make_sinan(catalog_of(desk={}), poll=False, retry_seconds=100, lease_seconds=900), threading.Event()
    stack.model.rule = lambda request: Reply("done", gate=rest) if request.user_text == "slow" else HttpError(500)
    ids = [stack.send(job(text, text)) for text in ("slow", "failing")]

    def delays():
        changes = [made for made in stack.aws_calls if made.operation.startswith("ChangeMessageVisibility")]
        seconds = [
            entry["VisibilityTimeout"] for made in changes for entry in made.params.get("Entries", [made.params])
        ]
        return [each for each in seconds if each != 900]

    with ThreadPoolExecutor() as pool:
        running = pool.submit(stack.stack.poller.poll)
        try:
            until(delays)
            stack.clock.skip(300)  # the batch is hidden again, but for that message
        finally:
            rest.set()

    assert [90 < delay <= 125 for delay in delays()] == [True]
    assert running.result() == {"batchItemFailures": [{"itemIdentifier": ids[1]}]}
