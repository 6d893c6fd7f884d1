"""Counting what model calls cost, and refusing the next one once a cap is reached."""

from __future__ import annotations

from typing import Any

from agents import Usage

from sinan_core.errors import RunError, RunErrorKind
from sinan_core.runtime.journal.journal import Entry
from sinan_core.runtime.loop.scope import RunState
from sinan_core.runtime.runs.run_view import total_usage
from sinan_core.stores.spending import Spend, spent_today


def counts_of(usage: Any) -> dict[str, int]:
    """From the SDK's usage or a provider's, either of which may leave parts out."""

    def count(source: Any, name: str) -> int:
        return getattr(source, name, None) or 0

    return {
        "requests": count(usage, "requests") or 1,
        **{name: count(usage, name) for name in ("input_tokens", "output_tokens")},
        "total_tokens": count(usage, "total_tokens") or count(usage, "input_tokens") + count(usage, "output_tokens"),
        "cached_tokens": count(count(usage, "input_tokens_details"), "cached_tokens"),
        "reasoning_tokens": count(count(usage, "output_tokens_details"), "reasoning_tokens"),
    }


def flat_usage(usage: dict[str, Any]) -> dict[str, int]:
    """The counts in a run's `usage`, without the nesting."""
    totals = {name: value for name, value in usage.items() if isinstance(value, int)}
    return {**totals, **usage["input_tokens_details"], **usage["output_tokens_details"]}


def sdk_usage(counts: dict[str, int]) -> Usage:
    usage = Usage(**{name: counts[name] for name in ("requests", "input_tokens", "output_tokens", "total_tokens")})  # type: ignore[arg-type]
    usage.input_tokens_details.cached_tokens = counts["cached_tokens"]
    usage.output_tokens_details.reasoning_tokens = counts["reasoning_tokens"]
    return usage


def record_billed(run: RunState, key: str, entry: Entry) -> None:
    """Record an entry that has `usage` and a `model`, and charge it to the caller in the same write."""
    run.journal.record(key, entry)
    catalog, counts = run.builder.catalog, entry["usage"]
    if _has_daily_cap(run):
        per_million = 0.0
        if price := catalog.prices.get(entry["model"]):
            cached_price = price.input if price.cached_input is None else price.cached_input
            per_million = (
                (counts["input_tokens"] - counts["cached_tokens"]) * price.input
                + counts["cached_tokens"] * cached_price
                + counts["output_tokens"] * price.output
            )
        run.journal.charge(Spend(counts["total_tokens"], round(per_million * 1000)))


def record_discarded(run: RunState, model: str, counts: dict[str, int]) -> None:
    """Usage of a response that is not kept, because it was blocked, malformed or not this run's own."""
    record_billed(run, f"usage:{len(run.journal.entries)}", {"model": model, "usage": counts})


def record_foreign_usage(run: RunState) -> None:
    """Usage of runs that tools started by themselves, such as the SDK's own `Agent.as_tool()`."""
    counted, own = counts_of(run.sdk_usage), counts_of(run.own_usage)
    if counted["total_tokens"] > own["total_tokens"]:
        record_discarded(run, "", {name: max(counted[name] - own[name], 0) for name in counted})


async def check_budgets(run: RunState) -> None:
    limits = run.builder.catalog.limits
    if run.token_cap is not None and total_usage(run.journal.entries)["total_tokens"] >= run.token_cap:
        raise _exceeded(f"This run has used its {run.token_cap:,} tokens.")
    if _has_daily_cap(run):
        spent = await run.store.call(spent_today, run.store.rows, run.record.caller)
        if (tokens := limits.tokens_per_caller_per_day) is not None and spent.tokens >= tokens:
            raise _exceeded(f"This caller has used today's {tokens:,} tokens (UTC).")
        if (dollars := limits.dollars_per_caller_per_day) is not None and spent.nanodollars >= round(dollars * 1e9):
            raise _exceeded("This caller has used today's budget (UTC).")


def _has_daily_cap(run: RunState) -> bool:
    limits = run.builder.catalog.limits
    return limits.tokens_per_caller_per_day is not None or limits.dollars_per_caller_per_day is not None


def _exceeded(message: str) -> RunError:
    return RunError(RunErrorKind.BUDGET_EXCEEDED, message)
