"""Journal entries of format 1, rewritten as format 2 stores them."""

from __future__ import annotations

from collections import Counter
from typing import Any

from sinan_core.items import calls_in

Stored = dict[str, dict[str, Any]]

_COUNTS = ("requests", "input_tokens", "output_tokens", "total_tokens", "cached_tokens", "reasoning_tokens")


def upgrade_entries(old: Stored, paused_until: float) -> Stored:
    new: Stored = {}
    for name, entry in old.items():
        kind, _, place = name.partition(":")
        if kind in ("model", "usage"):
            tokens = [entry["usage"][count] for count in _COUNTS]
            new[f"billed:{name}"] = {"model": entry["model"], "tokens": tokens}
        if kind == "model":
            rest = {key: value for key, value in entry.items() if key != "usage"}
            new[f"response:{place}"] = {**rest, "tokens": tokens, "offered": _offered(old, place)}
        elif kind == "call":
            new[f"begun:{place}"] = entry
        elif kind == "result":
            new[name] = {**entry, "shown": True}  # its event has been sent
        elif kind == "ask":
            new[f"approval:{place}"] = {**entry, "until": paused_until, "validated": False}
        elif kind == "state":
            new[name] = {"snapshots": _snapshots(entry)}
        elif kind != "usage":
            new[name] = entry
    return new


def _offered(old: Stored, place: str) -> dict[str, bool]:
    """Format 1 did not record which tools were enabled, but one whose call was taken up must have been."""
    calls = enumerate(calls_in(old[f"model:{place}"]["output"]))
    return {
        call["name"]: True
        for number, call in calls
        if f"ask:{place}.{number}" in old or f"call:{place}.{number}" in old or _was_handled(old, f"{place}.{number}")
    }


def _was_handled(old: Stored, place: str) -> bool:
    """The SDK's own answer to the call of an unknown tool has neither of these keys."""
    return not {"ended", "handoff"}.isdisjoint(old.get(f"result:{place}", ()))


def _snapshots(old: dict[str, Any]) -> dict[str, Any]:
    """A capability was numbered among all of its agent's, and is now numbered among those of its class."""
    seen: Counter[tuple[str, str]] = Counter()
    new = {}
    for key, snapshot in old.items():
        owner, _, class_name = key.rsplit(":", 2)
        new[f"{owner}:{seen[owner, class_name]}:{class_name}"] = snapshot
        seen[owner, class_name] += 1
    return new
