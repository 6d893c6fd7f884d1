"""Tools that take steps and wait."""

import json
import random
import textwrap

import pytest

import sinan_core as sinan
from sinan_core.client import ApiError
from sinan_core.doors.library.sessions import StoredSession
from sinan_core.stores.store import Store
from sinan_core.stores.tables.memory import MemoryTable
from sinan_core.testing import SkippingClock, call
from tests.support import agency, kit
from tests.support.kit import events_in, results, stored_text, until


def tool(body, options="resumable=True"):
    """The source of a tool `job` with this body, in which `run` is the current run."""
    header = f"@sinan.register_tool({options})\nasync def job():\n    run = sinan.current_run()\n"
    return header + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n"


class Program:
    """Runs one tool in the library, on a clock that skips."""

    def __init__(self, catalog, retention_days=0):
        self.catalog, self.clock = catalog, SkippingClock()
        self.session = StoredSession("s", Store(MemoryTable(), retention_days=retention_days, clock=self.clock))

    async def start(self, message="job"):
        self.run = await sinan.chat(message, "desk", self.session, catalog=self.catalog)
        return self.run

    async def resume(self, *values, **signals):
        answers = [
            {"id": asked["id"], "value": value}
            for asked, value in zip(self.run.get("questions", ()), values, strict=False)
        ]
        self.run = await sinan.resume(
            self.run["run_id"], [], self.session, answers=answers, signals=signals, catalog=self.catalog
        )
        return self.run

    async def skip(self):
        self.clock.skip(self.run["expires_at"] - self.clock.now())
        return await self.resume()


@pytest.fixture
def program(catalog_of, model):
    model.rule = agency.rule

    def make(body, options="resumable=True", retention_days=0, **desk):
        return Program(
            catalog_of(python=tool(body, options), desk={"tools": ["job", "ask_user"], **desk}), retention_days
        )

    return make


@pytest.fixture
def stack(make_sinan, catalog_of):
    stack = make_sinan(agency.catalog(catalog_of, desk={"guardrails": ["polite"]}))
    stack.model.rule = agency.rule
    return stack


def post(stack, run, what, **body):
    return stack.http.post(f"/v1/runs/{run.run_id}/{what}", json=body)


def test_a_step_a_question_a_sleep_and_a_signal(stack, effects):
    asked = stack.run("desk", "book Rome", session_id="s")
    [question] = asked.questions
    assert (asked.status, question.prompt, question.schema) == (
        "requires_action",
        "Which day?",
        {"enum": ["Mon", "Tue"]},
    )

    def answer(value, question_id=question.id):
        return post(stack, asked, "answers", answers=[{"id": question_id, "value": value}]).status_code

    assert ([answer("Sun"), answer(None), answer("Tue", "other")], stack.get(asked.run_id)) == ([422, 422, 404], asked)
    asleep = stack.answer_streamed(asked.run_id, {question.id: "Tue"}).result()
    assert (asleep.status, asleep.waits[0].kind, [answer("Tue"), answer("Mon")]) == ("waiting", "sleep", [200, 409])
    assert asleep.expires_at == pytest.approx(stack.clock.now() + agency.THREE_DAYS, abs=60)
    assert stack.skip(asked.run_id, agency.THREE_DAYS - 100) == asleep
    assert stack.http.post("/v1/agents/desk/runs", json={"message": "x", "session_id": "s"}).status_code == 409
    assert [(wait.kind, wait.name) for wait in stack.skip(asked.run_id).waits] == [("signal", "paid")]
    assert [
        post(stack, asked, "signals/paid", value=None).status_code,
        post(stack, asked, "signals/x").status_code,
    ] == [422, 200]

    agency.check_booking(stack.signal(asked.run_id, "paid", "receipt 7"), "Rome", effects)
    repeats = [
        post(stack, asked, f"signals/{name}", value=value)
        for name, value in [("paid", "receipt 7"), ("paid", 8), ("y", 1)]
    ]
    assert ([each.status_code for each in repeats], answer("Tue"), len(stack.model.requests)) == (
        [200, 409, 409],
        200,
        2,
    )
    names = [name for _, name, _ in events_in(stack.http.get(f"/v1/runs/{asked.run_id}/events"))]
    assert names[2:7] == ["tool_call", "requires_action", "waiting", "waiting", "tool_output"]
    until(lambda: len(stack.published) == 4)
    assert [kind for kind, _ in stack.published] == ["Run Paused", "Run Waiting", "Run Waiting", "Run Completed"]
    assert "Which day" not in str(stack.published)


def test_a_signal_can_come_by_the_queue_before_its_wait_and_before_its_job(make_sinan, catalog_of, effects):
    stack = make_sinan(agency.catalog(catalog_of), poll=False)
    stack.model.rule, poller = agency.rule, stack.stack.poller
    signal = {"signal": "paid", "run_id": "r", "caller": "local", "value": "receipt 7"}
    stack.send(signal)
    assert poller.poll()["batchItemFailures"]
    stack.send({"agent": "desk", "message": "book Rome", "run_id": "r", "caller": "local"})
    poller.poll(), poller.poll()
    stack.send({**signal, "value": "another"})
    poller.start()

    stack.reply("r", "Tue")
    agency.check_booking(stack.skip("r"), "Rome", effects)
    assert stack.dead_letters() == []
    stack.send({**signal, "caller": "somebody else"})
    stack.send({**signal, "valeu": 1})
    letters = []
    until(lambda: letters.extend(stack.dead_letters()) or len(letters) == 2)
    assert sorted(each["MessageAttributes"]["reason"]["StringValue"][:13] for each in letters) == [
        "invalid_reque",
        "run_not_found",
    ]


def test_waits_in_parallel_calls_and_in_a_sub_agent(make_sinan, catalog_of, effects):
    stack = make_sinan(
        agency.catalog(catalog_of, desk={"tools": ["book", "ask_user", "refund", "expert"]}, expert={"tools": ["book"]})
    )
    stack.model.rule = agency.rule
    ask = call("ask_user", question="Seat?", options=["aisle", "window"])
    stack.model.script([call("book", city="Rome"), call("expert", input="book Oslo"), ask, call("refund", order="1")])

    run = stack.run("desk", "hi")
    by_prompt = {each.id: "aisle" if each.prompt == "Seat?" else "Tue" for each in run.questions}
    assert (len(by_prompt), len(run.approvals)) == (3, 1)
    assert [wait.kind for wait in stack.answer(run.run_id, by_prompt).waits] == ["sleep"] * 2
    assert stack.skip(run.run_id, agency.THREE_DAYS + 60).status == "requires_action"
    assert stack.approve(run.run_id).status == "waiting"

    done = stack.signal(run.run_id, "paid", "r")
    assert done.response == "Rome on Tue, r / Oslo on Tue, r / aisle / refunded 1"
    assert sorted(effects) == [
        ("confirm", "Oslo"),
        ("confirm", "Rome"),
        ("quote", "Oslo"),
        ("quote", "Rome"),
        ("refund", "1"),
    ]


def test_a_rejected_answer_reaches_neither_the_model_nor_storage(stack):
    ada = stack.as_user("ada", "acme")
    stack.model.script(call("ask_user", question="Name?"))
    run = ada.run("desk", "hi")

    assert "a guardrail rejected it" in ada.reply(run.run_id, "rude words").response
    assert "rude words" not in stored_text(stack.stack) + str([each.body for each in stack.model.requests])


def test_cancelling_a_waiting_run_leaves_the_model_knowing_what_took_effect(stack):
    run = stack.run("desk", "book Rome", session_id="s")

    cancelled = stack.cancel(run.run_id)

    assert (cancelled.status, cancelled.questions, cancelled.unknown_outcomes) == ("cancelled", [], [])
    assert json.loads(stack.history("s")[2]["output"])["steps_that_took_effect"] == ["quote"]
    with pytest.raises(ApiError, match="not_awaiting_answer"):
        stack.answer(run.run_id, {run.questions[0].id: "Mon"})


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_step_that_is_cut_off_is_unknown_unless_it_is_idempotent(make_sinan, catalog_of, effects, idempotent):
    python = tool(f"""
        await run.step("first", effect, "first")
        try:
            await run.step("pay", lambda: effect("pay", sinan.current_run().idempotency_key), idempotent={idempotent})
        except Exception:
            await run.step("pay again", effect, "pay again")
        return "paid"
    """)
    stack = make_sinan(catalog_of(python=python, desk={"tools": ["job"]}), poll=False)
    stack.model.script(call("job"), "done")
    with stack.emulator.intercept(kit.storage_down_while(lambda: len(effects) > 1)):
        stack.send({"agent": "desk", "message": "hi", "run_id": "r", "caller": "local"})
        stack.stack.poller.poll()

    run, paid = kit.take_over(stack, "r"), effects[1]

    [told] = results(stack.model.requests[1])
    if idempotent:
        assert (effects, run.unknown_outcomes, told) == ([("first",), paid, paid], [], "paid")
    else:
        assert effects == [("first",), paid]
        assert [(each["tool"], each["step"], each["idempotency_key"]) for each in run.unknown_outcomes] == [
            ("job", *paid)
        ]
        assert (
            json.loads(told).items()
            >= {"steps_that_took_effect": ["first"], "steps_with_unknown_outcome": ["pay"]}.items()
        )


def test_a_deadline_hands_a_tool_over_between_its_steps(make_sinan, catalog_of, effects):
    python = tool("""
        for number in range(3):
            await run.step("work", effect, number)
            await run.sleep(0)
        return "worked"
    """)
    stack = make_sinan(catalog_of(python=python, desk={"tools": ["job"]}), **kit.SHORT_INVOCATIONS)
    stack.model.rule, skipped = agency.rule, []

    def late(made, proceed):
        if effects and not skipped:
            skipped.append(stack.clock.skip(kit.NEARLY_UP))
        return proceed()

    with stack.emulator.intercept(late):
        response = stack.http.post("/v1/agents/desk/runs", json={"message": "job"})
    run = stack.wait(response.json()["run_id"])
    assert (response.status_code, run.response, run.unknown_outcomes, effects) == (
        202,
        "worked",
        [],
        [(0,), (1,), (2,)],
    )


@pytest.mark.parametrize("wait", ["run.sleep(1)", "run.ask('x')", "run.wait_for('x')", "run.step('x', effect, 'step')"])
async def test_waiting_in_a_tool_that_is_not_resumable_fails_at_once(program, effects, wait):
    run = await program(f"effect('before')\n{wait}\neffect('after')", options="").start()

    assert (run["status"], "marked `resumable`" in run["response"], effects) == ("completed", True, [("before",)])


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("await run.step('outer', lambda: sinan.current_run().sleep(1))", "not inside a step"),
        ("await run.sleep(400 * 86_400)", "within a year"),
        ("await run.sleep(40 * 86_400)", "retention period"),
        ("await run.sleep(float('nan'))", "within a year"),
        ("await run.wait_for('a/b')", "no slash"),
        ("await run.ask('x', {'type': 'text'})", "schema of a question is not valid"),
        ("await run.ask('')", "needs a prompt"),
        ("await run.ask('the SECRET?')", "a guardrail forbids"),
        ("await run.step('big', lambda: 'x' * 17_000_000)", "has taken effect"),
        ("async def one(): await run.step('s', int)\nawait asyncio.gather(one(), one())", "Two tasks"),
        ("while True: await run.sleep(0)", "at most 10,000"),
    ],
)
async def test_a_wait_that_cannot_work_fails_its_call_and_says_why(program, model, body, told):
    model.script(call("job"), "done")

    run = await program(body, retention_days=30, guardrails=["no_secrets"]).start()

    assert (run["status"], told in results(model.requests[1])[0]) == ("completed", True)


async def test_what_a_step_raised_is_replayed_and_a_wait_cannot_be_caught(program, effects):
    job = program("""
        def fail():
            effect("fail")
            raise ValueError("no stock")

        try:
            await run.step("order", fail)
        except sinan.StepFailed as failure:
            first = [str(failure), failure.error_type]
        try:
            answer = await run.ask("Go on?", {"type": "boolean"})
        except Exception:
            answer = await run.step("swallowed", effect, "swallowed")
        finally:
            await run.step("tidy", effect, "tidy")
        return [*first, answer, await run.step("typed", lambda: Ticket("a", 1))]
    """)

    assert ((await job.start())["status"], effects) == ("requires_action", [("fail",)])
    assert json.loads((await job.resume(False))["response"]) == [
        "no stock",
        "ValueError",
        False,
        {"title": "a", "priority": 1},
    ]
    assert effects == [("fail",), ("tidy",)]


async def test_a_timeout_gives_none_and_a_late_signal_does_not_change_that(program):
    job = program("""
        early = await run.wait_for("paid", timeout=60)
        quiet = await run.ask("Still there?", timeout=60)
        polled = await run.wait_for("other", timeout=0)
        return [early, quiet, polled, await run.wait_for("paid")]
    """)
    await job.start()
    assert (await job.resume())["status"] == "waiting"
    assert (await job.skip())["status"] == "requires_action"
    await job.skip()

    assert json.loads((await job.resume(paid={"id": 7}))["response"]) == [None, None, None, {"id": 7}]


async def test_a_question_that_nobody_answers_ends_the_run(program):
    job = program("return await run.ask('Well?')")
    await job.start()

    assert (await job.skip())["error_kind"] == "wait_expired"
    assert (await job.start("next"))["response"] == "next"


async def test_a_short_sleep_just_sleeps_and_a_program_resumes_a_long_one(program, model):
    job = program("await run.sleep(0.01)\nawait run.sleep(11)\nreturn 'rested'")
    runner = sinan.BaseAgentRunner(job.catalog)
    with pytest.raises(sinan.RunWaits) as paused:
        await runner.execute("desk", None, job.session, input_text="job")
    assert [wait["until"] - job.clock.now() for wait in paused.value.run["waits"]] == [pytest.approx(11, abs=5)]

    job.clock.skip(3600)
    assert (await job.start("impatient"))["error_kind"] == "session_busy"
    assert await runner.resume(paused.value.run["run_id"], [], None, job.session) == "rested"


@pytest.mark.parametrize("seed", range(3))
async def test_tasks_side_by_side_each_get_their_own_results_in_any_order(program, effects, seed):
    job = program("""
        import random

        async def slowly(*what):
            await asyncio.sleep(random.random() / 100)
            effect(*what)
            return what

        async def branch(name):
            first = await run.step(f"first {name}", slowly, name, "first")
            await run.sleep(20 + 20 * name, name=f"nap {name}")
            answer = await run.ask(f"{name}?")
            return [first, answer, await run.step(f"last {name}", slowly, name, answer)]

        return await asyncio.gather(*map(branch, range(4)))
    """)
    rng, run = random.Random(seed), await job.start()
    assert len(effects) == len(run["waits"]) == 4

    while run["status"] != "completed":
        if run.get("questions") and not (run.get("waits") and rng.random() < 0.5):
            job.run["questions"] = [rng.choice(run["questions"])]
            run = await job.resume(f"is {job.run['questions'][0]['prompt']}")
        else:
            run = await job.skip()

    assert json.loads(run["response"]) == [[[n, "first"], f"is {n}?", [n, f"is {n}?"]] for n in range(4)]
    assert (len(effects), len(set(effects)), run.get("unknown_outcomes")) == (8, 8, None)


@pytest.mark.slow
def test_a_run_of_500_sleeps_completes(make_sinan, catalog_of, effects):
    python = tool("""
        for number in range(500):
            await run.step("tick", effect, number)
            await run.sleep(3600)
        return "rested"
    """)
    stack = make_sinan(catalog_of(python=python, desk={"tools": ["job"]}), poll=False)
    stack.model.rule = agency.rule
    run = stack.run("desk", "job")

    for _ in range(500):
        assert stack.get(run.run_id).status == "waiting"
        stack.clock.skip(3600)
        stack.stack.poller.sweep()
        stack.stack.poller.poll()
        stack.emulator.calls.clear()

    assert (stack.get(run.run_id).response, effects) == ("rested", [(number,) for number in range(500)])
    assert len(stack.model.requests) == 2


async def test_waits_use_up_no_invocations_and_each_wake_reads_only_a_few_rows(program, effects, monkeypatch):
    monkeypatch.setattr("sinan_core.runtime.runs.giving_up.MAX_ATTEMPTS", 3)
    job = program(
        "for n in range(40):\n    await run.step('tick', effect, n)\n    await run.sleep(60)\nreturn 'rested'"
    )
    table, rows_read = job.session.store.rows.table, []
    scan = table.scan

    def counted(*args, **kwargs):
        rows_read.append(len(rows := list(scan(*args, **kwargs))))
        return iter(rows)

    monkeypatch.setattr(table, "scan", counted)
    run = await job.start()
    while run["status"] == "waiting":
        run = await job.skip()

    assert (run["response"], effects, max(rows_read) < 20) == ("rested", [(number,) for number in range(40)], True)


def test_crashes_count_only_since_the_last_wait(make_sinan, catalog_of, effects, monkeypatch):
    monkeypatch.setattr("sinan_core.runtime.runs.giving_up.MAX_CRASHES", 1)
    python = tool("""
        for number in range(3):
            await run.step("work", effect, number, idempotent=True)
            await run.sleep(3600)
        return "rested"
    """)
    stack = make_sinan(catalog_of(python=python, desk={"tools": ["job"]}), poll=False)
    stack.model.rule, poller = agency.rule, stack.stack.poller
    run = stack.submit("desk", "job")

    with stack.emulator.intercept(kit.storage_down_while(lambda: crashing and len(effects) % 2)):
        for crashing in [True, False] * 3 + [False]:  # noqa: B007 (the interceptor reads it)
            stack.clock.skip(3600)
            wake = json.dumps({"wake": run.session_id, "caller": "local"})
            poller.workers.invoke({"Records": [{"messageId": "m", "receiptHandle": "h", "body": wake}]})

    assert (stack.get(run.run_id).response, len(effects)) == ("rested", 6)
