"""The cost model: measured units, times AWS's list prices and against its default quotas, for us-east-1."""

from collections.abc import Mapping
from typing import NamedTuple

from benchmarks.tables import number, table
from benchmarks.timings import BATCH, Figures
from sinan_core.local.template import Template
from sinan_core.stores.record import OPEN_LISTINGS

KINDS = {"instant": "Instant model, HTTP", "streamed": "Realistic, streamed", "queued": "Realistic, queued"}
RATES = (10, 100, 1000)

_MEGABYTES_PER_CPU = 1769
_GB_SECOND = {"x86_64": 16.6667, "arm64": 13.3334}
_MEASURED = {
    "wall": "Seconds of invocation",
    "cpu": "Seconds of CPU",
    "calls": "DynamoDB round trips",
    "read_units": "Read units",
    "write_units": "Write units",
    "index_units": "Index write units",
    "events": "EventBridge events",
    "log_bytes": "Bytes logged",
}

Used = Mapping[str, float]


class Quota(NamedTuple):
    name: str
    limit: float
    per_turn: float
    remedy: str

    @property
    def turns_per_second(self) -> float:
        return self.limit / self.per_turn


def tables(figures: Figures) -> dict[str, str]:
    turns = {kind: {unit[6:]: figures[unit][kind] for unit in figures if unit.startswith("usage.")} for kind in KINDS}
    units = [[title, *(number(turns[kind][unit]) for kind in KINDS)] for unit, title in _MEASURED.items()]
    bills = [_bill(turns[kind], queued=kind == "queued") for kind in KINDS]
    dollars = [
        [item, f"${number(price)}", *(f"${bill[item][1] * price / 1000:.4f}" for bill in bills)]
        for item, (price, _) in bills[0].items()
    ]
    totals = [f"**${sum(price * amount for price, amount in bill.values()) / 1000:.4f}**" for bill in bills]
    quotas = sorted(_quotas(turns["streamed"]), key=lambda quota: quota.turns_per_second)
    return {
        "units": table(["Measured, per turn", *KINDS.values()], units),
        "dollars": table(
            ["Calculated, per 1,000 turns", "Price per million", *KINDS.values()],
            [*dollars, ["**Total**", "", *totals]],
        ),
        "quotas": table(
            ["Limit", "Default", "Used per turn", "Binds at, turns a second", "To go beyond"], map(_quota_row, quotas)
        ),
        "rates": table(["Turns a second", "Binds first", "Then"], [_rate_row(rate, quotas) for rate in RATES]),
    }


def _setting(*keys: str) -> str:
    return str(Template.for_config().at(*keys))


def _megabytes() -> int:
    return int(_setting("Parameters", "MemorySize", "Default"))


def _billed_seconds(used: Used) -> float:
    """A function with less than a whole CPU takes that much longer over its computing."""
    return used["wall"] + used["cpu"] * max(_MEGABYTES_PER_CPU / _megabytes() - 1, 0)


def _bill(used: Used, *, queued: bool) -> dict[str, tuple[float, float]]:
    """Each item's dollars per million, and the amount of it in one turn."""
    architecture = _setting("Mappings", "Build", "Lambda", "Architecture")
    gb_seconds = _billed_seconds(used) * _megabytes() / 1024
    return {
        f"Lambda GB-seconds ({_megabytes():,} MB, {architecture})": (_GB_SECOND[architecture], gb_seconds),
        "Lambda requests": (0.20, 1 / BATCH if queued else 1),
        "API Gateway requests": (3.50, 0 if queued else 1),
        "DynamoDB write units": (0.625, used["write_units"] + used["index_units"]),
        "DynamoDB read units": (0.125, used["read_units"]),
        "EventBridge events": (1.00, used["events"]),
        # A job is sent alone, and received and deleted with its batch.
        "SQS FIFO requests": (0.50, used["sqs"] + (1 + 2 / BATCH if queued else 0)),
        "CloudWatch Logs, KB": (0.50, used["log_bytes"] / 1000),
    }


def _quotas(used: Used) -> list[Quota]:
    throttle = int(_setting("Parameters", "RequestsPerSecond", "Default"))
    shards, ask = len(OPEN_LISTINGS), "Request an increase"
    return [
        Quota("The stack's own throttle", throttle, 1, "Raise `RequestsPerSecond` and `RequestBurst`"),
        Quota("Lambda concurrent executions", 1000, _billed_seconds(used), ask),
        Quota("Write units of a new table", 4000, used["write_units"], "Ramp up, or set warm throughput"),
        Quota("Write units of one caller's session list", 1000, used["listing_units"], "Use more callers"),
        Quota(f"Write units of the {shards} lists of open runs", 1000 * shards, used["due_units"], "Use more stacks"),
        Quota("Write units of a table", 40_000, used["write_units"], ask),
        Quota("API Gateway requests", 10_000, 1, ask),
        Quota("EventBridge PutEvents", 10_000, used["events"], ask),
    ]


def _quota_row(quota: Quota) -> list[str]:
    return [
        quota.name,
        number(quota.limit),
        number(quota.per_turn),
        number(round(quota.turns_per_second)),
        quota.remedy,
    ]


def _rate_row(rate: int, quotas: list[Quota]) -> list[str]:
    first, *rest = [quota.name for quota in quotas if quota.turns_per_second <= rate] or ["Nothing"]
    return [number(rate), first, "; ".join(rest) or "Nothing"]
