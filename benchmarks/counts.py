"""The counted workloads: round trips and capacity units, and the units that the cost model prices."""

from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.contestants import SINAN, STOCK, seed
from benchmarks.meter import Call, Meter, sequential
from benchmarks.processes import Process, Spent
from benchmarks.rig import Rig
from benchmarks.script import Plan, history
from benchmarks.timings import BATCH, LONG_HISTORY, Figures, checked_turn

REALISTIC = Plan(tokens=200, delay=0.75, pace=0.02)
"""Two model calls that each begin after 0.75 s, a tool call between them, and an answer at 50 tokens a second."""

_REALISTIC_HISTORY = 20


def round_trips(rig: Rig, names: Sequence[str], rounds: int) -> Figures:
    """A turn without tools: in a new session, and as a follow-up to a short and to a long one in a warm process."""
    figures: Figures = {}
    plan = Plan(steps=0)
    for name in (name for name in names if name in (SINAN, STOCK)):
        with (
            rig.deployment() as resources,
            Meter(rig.aws_url) as meter,
            rig.api(name, resources, AWS_ENDPOINT_URL=meter.url) as api,
        ):
            for case, items in (("new", 0), ("short", 4), ("long", LONG_HISTORY)):
                api.session_id = seed(resources, history(items), name, items_per_turn=20) if items else None
                checked_turn(rig, api, plan, earlier=items)
                meter.take()
                api.turn()
                [request] = rig.script()
                calls = [call for call in meter.take() if call.service == "dynamodb"]
                before = sequential(call for call in calls if call.started < request.at)
                for measure, value in {**_units(calls), "before": before, "sequential": sequential(calls)}.items():
                    figures.setdefault(f"{case}.{measure}", {})[name] = value
    return figures


def usage(rig: Rig, names: Sequence[str], rounds: int) -> Figures:
    """What one turn uses of each billed thing, for each kind of turn that the cost model prices."""
    turns = {
        "instant": _api_usage(rig, Plan(), stream=False),
        "streamed": _api_usage(rig, REALISTIC, stream=True),
        "queued": _worker_usage(rig, REALISTIC),
    }
    return {f"usage.{unit}": {kind: used[unit] for kind, used in turns.items()} for unit in turns["instant"]}


def _api_usage(rig: Rig, plan: Plan, *, stream: bool) -> dict[str, float]:
    with (
        rig.deployment() as resources,
        Meter(rig.aws_url) as meter,
        rig.api(SINAN, resources, AWS_ENDPOINT_URL=meter.url) as api,
    ):
        api.begin(history(_REALISTIC_HISTORY))
        turn = partial(checked_turn, rig, api, earlier=_REALISTIC_HISTORY, stream=stream)
        turn(Plan())
        return _used(meter, api.process, partial(turn, plan), turns=1)


def _worker_usage(rig: Rig, plan: Plan) -> dict[str, float]:
    """The sessions are new to this worker, as they usually are: any worker may get the next job."""
    with (
        rig.deployment() as resources,
        Meter(rig.aws_url) as meter,
        rig.worker(SINAN, resources, AWS_ENDPOINT_URL=meter.url) as worker,
    ):
        rig.script(Plan())
        worker.run([{}])
        jobs = [{"session_id": seed(resources, history(_REALISTIC_HISTORY))} for _ in range(BATCH)]
        rig.script(plan)
        used = _used(meter, worker.process, partial(worker.run, jobs), turns=BATCH)
        if len(rig.script()) != 2 * BATCH:
            raise worker.process.failure("did not finish its jobs")
        return used


def _used(meter: Meter, process: Process, work: Callable[[], Spent], turns: int) -> dict[str, float]:
    meter.take()
    logged = process.log.stat().st_size
    spent = work()
    calls = meter.take()
    by_partition = [(key.partition("#")[0], units) for call in calls for key, units in call.index_partitions]
    used = {
        **_units([call for call in calls if call.service == "dynamodb"]),
        "wall": spent.wall,
        "cpu": spent.cpu,
        "events": sum(call.service == "events" for call in calls),
        "sqs": sum(call.service == "sqs" for call in calls),
        "log_bytes": process.log.stat().st_size - logged,
        "listing_units": sum(units for kind, units in by_partition if kind == "sessions"),
        "due_units": sum(units for kind, units in by_partition if kind == "open"),
    }
    return {unit: amount / turns for unit, amount in used.items()}


def _units(calls: Sequence[Call]) -> dict[str, float]:
    fields = ("read_units", "write_units", "index_units", "bytes_read", "bytes_written")
    return {"calls": len(calls), **{name: sum(getattr(call, name) for call in calls) for name in fields}}
