"""One turn, made again and again with a fault at each of its calls in turn."""

import itertools
import random

from sinan_core.testing.faults import Faults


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
