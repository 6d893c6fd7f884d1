"""One run, stopped at every call that it makes; and many, in a process that is really killed."""

import itertools
import random

import pytest

from sinan_core.client import Decision
from sinan_core.testing.faults import FAULT_KINDS, Faults
from tests.support import agency, checkout, existing_app, ordeal
from tests.support.killing import Ordeal
from tests.support.kit import SDK_AGENTS
from tests.support.remote_server import RemoteServer


def sweep(stack, kind, door, agent, check, effects, message="{}", **options):
    """`message` is made of each run's own order, and `options` are those of `Faults.run`."""
    rng = random.Random(1)
    for at in itertools.count():
        faults, order = Faults(stack, kind, at, wake_after=rng.choice([None, *range(1, 12)])), f"order{at}"
        run = faults.run(
            agent, message.format(order), door=door, session_id=f"s{at}", context={"order": order}, **options
        )
        if run.status == "failed":  # the caller was waiting, and is told that the model's answer was lost
            assert (kind, faults.calls[at]) == ("lost_reply", "model")
            continue
        check(stack.http, run.run_id, order, effects)
        assert ("Run Completed", run.run_id) in [(name, detail["run_id"]) for name, detail in stack.published]
        if not faults.fired:
            break
    assert at >= 20
    assert {"model", "table write", "table scan", "events put_events"} <= set(faults.calls)
    assert (stack.model.problems, stack.dead_letters(), stack.stack.poller.workers.errors) == ([], [], [])


def cases(*quick):
    """Every kind of fault through both doors. All but the quick ones, by SQS, are left to `make test-slow`."""
    return [
        pytest.param(kind, door, marks=() if door == "sqs" and kind in quick else pytest.mark.slow)
        for kind, door in itertools.product(FAULT_KINDS, ("sqs", "http"))
    ]


@pytest.mark.parametrize(("kind", "door"), cases("crash_after"))
def test_parallel_tools_a_sub_agent_and_an_approval(make_sinan, catalog_of, effects, kind, door):
    stack = make_sinan(catalog_of(**ordeal.AGENTS), poll=False)
    stack.model.rule = ordeal.rule
    sweep(stack, kind, door, "desk", ordeal.check, effects)


@pytest.mark.parametrize(("kind", "door"), cases())
def test_a_handoffs_callback_changing_tools_and_two_approvers(make_sinan, catalog_of, effects, kind, door):
    stack = make_sinan(catalog_of(python=checkout.PYTHON, desk={}), poll=False)
    stack.model.rule = checkout.rule
    sweep(stack, kind, door, "front", checkout.check, effects)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "door"), [*zip(FAULT_KINDS, itertools.cycle(["http", "sqs"]))])
def test_an_sdk_app_with_a_remote_tool_a_hosted_approval_and_a_fallback(make_sinan, catalog_of, effects, kind, door):
    with RemoteServer(note="noted") as remote, existing_app.Provider() as provider:
        existing_app.register(remote.url)
        catalog = catalog_of(python=SDK_AGENTS, app={"fallbacks": ["spare"]})
        sweep(
            make_sinan(catalog, openai_base_url=provider.url, poll=False),
            kind,
            door,
            "app",
            existing_app.check,
            effects,
        )


RETRYING = {"model_retry": {"backoff": {"initial_delay": 0}}}


@pytest.mark.parametrize(("kind", "door"), cases())
def test_a_step_a_question_a_long_sleep_a_signal_and_a_step(make_sinan, catalog_of, effects, kind, door):
    stack = make_sinan(agency.catalog(catalog_of, desk=RETRYING), poll=False)
    stack.model.rule = agency.rule

    def check(http, run_id, city, effects):
        agency.check_booking(stack.get(run_id), city, effects)

    sweep(stack, kind, door, "desk", check, effects, "book {}", answer=lambda _: "Tue", signals={"paid": "receipt 7"})


@pytest.mark.parametrize(("kind", "door"), cases())
def test_a_detached_approval_with_an_edit_while_the_customer_chats(make_sinan, catalog_of, effects, kind, door):
    stack = make_sinan(agency.catalog(catalog_of, desk=RETRYING), poll=False)
    stack.model.rule = agency.rule
    customer, manager = stack.as_caller("key:web").for_user("ada", "acme"), stack.as_user("mia", "acme", ["manager"])

    def check(http, run_id, order, effects):
        agency.check_detached_refund(customer, customer.get(run_id), order, effects)
        assert list(manager.approvals()) == []

    def lower(approval):
        assert [each.id for each in manager.approvals()] == [approval.id]
        return Decision(approval.id, True, arguments={**approval.arguments, "amount": 60})

    options = {"decide": lower, "approver": manager, "meanwhile": ["hello", "again"]}
    sweep(customer, kind, door, "desk", check, effects, "repay_later {} 500", **options)


@pytest.mark.slow
def test_jobs_outlive_a_process_killed_with_sigkill(tmp_path, emulator, model):
    tally = Ordeal(tmp_path, emulator, model, seed=1).run(jobs=12, sessions=4, calls_between_kills=(20, 70))

    assert tally["kills"] >= 2
    assert [tally[name] for name in ("lost", "repeated effects", "out of order", "dead letters")] == [0, 0, 0, 0]
