"""One run, stopped at every call that it makes; and many, in a process that is really killed."""

import itertools
import random

import pytest

from sinan_core.testing.faults import FAULT_KINDS, Faults
from tests.support.killing import Ordeal
from tests.support.ordeal import AGENTS, check, rule


@pytest.mark.parametrize("door", ["sqs", pytest.param("http", marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_the_sweep(make_sinan, catalog_of, effects, kind, door):
    stack, rng = make_sinan(catalog_of(**AGENTS), poll=False), random.Random(1)
    stack.model.rule = rule
    for at in itertools.count():
        faults = Faults(stack, kind, at, wake_after=rng.choice([None, *range(1, 12)]))
        run = faults.run("desk", f"order {at}", door=door, session_id=f"s{at}")
        if run.status == "failed":  # the caller was waiting, and is told that the model's answer was lost
            assert (kind, faults.calls[at]) == ("lost_reply", "model")
            continue
        check(stack.http, run.run_id, f"order {at}", effects)
        assert ("Run Completed", run.run_id) in [(name, detail["run_id"]) for name, detail in stack.published]
        if not faults.fired:
            break
    assert at >= 20
    assert {"model", "table write", "table scan", "events put_events"} <= set(faults.calls)
    assert (stack.model.problems, stack.dead_letters(), stack.stack.poller.workers.errors) == ([], [], [])


@pytest.mark.slow
def test_jobs_outlive_a_process_killed_with_sigkill(tmp_path, emulator, model):
    tally = Ordeal(tmp_path, emulator, model, seed=1).run(jobs=12, sessions=4, calls_between_kills=(20, 70))

    assert tally["kills"] >= 2
    assert [tally[name] for name in ("lost", "repeated effects", "out of order", "dead letters")] == [0, 0, 0, 0]
