"""What a journal amounts to: the run that callers see, and the turn that history keeps."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from sinan_core.items import with_text
from sinan_core.runtime.journal.journal import Entry, of_kind
from sinan_core.stores.history import Item
from sinan_core.stores.record import RunRecord

UNKNOWN_OUTCOME = json.dumps(
    {
        "error": "The outcome of this call is unknown: it was cut off and may or may not have taken effect. "
        "Do not call it again; check its effect another way, or tell the user."
    }
)
_NOT_RUN = json.dumps({"error": "This call was not run, because the turn ended first."})
WITHHELD = "(withheld)"


def total_usage(entries: dict[str, Entry]) -> dict[str, Any]:
    counts = [entry["usage"] for entry in entries.values() if "usage" in entry]

    def total(name: str) -> int:
        return sum(count[name] for count in counts)

    return {
        **{name: total(name) for name in ("requests", "input_tokens", "output_tokens", "total_tokens")},
        "input_tokens_details": {"cached_tokens": total("cached_tokens")},
        "output_tokens_details": {"reasoning_tokens": total("reasoning_tokens")},
    }


def calls_in(output: Iterable[Item]) -> list[Item]:
    """The calls in a model response that this side must answer."""
    return [item for item in output if "call_id" in item and item["type"].endswith("_call")]


def thoughts_in(output: Iterable[Item]) -> list[str]:
    return [part["text"] for item in output if item["type"] == "reasoning" for part in item.get("summary") or ()]


def responses(entries: dict[str, Entry], path: str = "") -> Iterator[tuple[str, Entry]]:
    """The model responses of one frame, by default the conversation's, without those of its sub-agents."""
    return ((at, entry) for at, entry in of_kind(entries, "model") if at[: at.rfind("/") + 1] == path)


def thoughts_so_far(entries: dict[str, Entry]) -> list[str]:
    return [thought for _, entry in responses(entries) for thought in thoughts_in(entry["output"])]


def active_agent(record: RunRecord, entries: dict[str, Entry]) -> str:
    named = (entry.get("handoff") for place, entry in of_kind(entries, "result") if "/" not in place)
    return str([entries.get("opened", {}).get("agent", record.agent), *filter(None, named)][-1])


def run_view(record: RunRecord, status: str, entries: dict[str, Entry], **more: Any) -> dict[str, Any]:
    """The run as every door reports it."""
    calls = sorted(of_kind(entries, "call"), key=lambda call: [int(n) for n in call[0].replace("/", ".").split(".")])
    optional = {
        "reasoning": thoughts_so_far(entries),
        "unknown_outcomes": [
            {"id": call["id"], "tool": call["tool"], "idempotency_key": call["key"]}
            for place, call in calls
            if not call.get("repeatable") and entries.get(f"result:{place}", {"unknown": True}).get("unknown")
        ],
    }
    return {
        "run_id": record.run_id,
        "status": status,
        "success": status == "completed",
        "agent": active_agent(record, entries),
        "session_id": record.session_id,
        "response": None,
        "tools_called": [call["tool"] for place, call in calls if "/" not in place],
        "usage": total_usage(entries),
        **{name: value for name, value in optional.items() if value},
        **more,
    }


def timeline(entries: dict[str, Entry]) -> list[dict[str, Any]]:
    """When each model and tool call ran, without its content."""
    steps = []
    for place, entry in of_kind(entries, "model"):
        usage = total_usage({place: entry})
        steps.append({**_span("model", place, entry, entry["model"]), "ended": entry["ended"], "usage": usage})
    for place, entry in of_kind(entries, "call"):
        result = entries.get(f"result:{place}", {})
        ending = {"ended": result.get("ended"), "failed": bool(result.get("failed"))}
        steps.append({**_span("tool", place, entry, entry["tool"]), **ending})
    return sorted(steps, key=lambda step: step["started"])


def _span(kind: str, place: str, entry: Entry, name: str) -> dict[str, Any]:
    return {"kind": kind, "agent": entry["agent"], "name": name, "depth": place.count("/"), "started": entry["started"]}


def turn_items(
    message: str, entries: dict[str, Entry], *, completed: bool, answer: str | None = None, path: str = ""
) -> list[Item]:
    """What the session keeps: all of a completed run, and of any other only the steps in which a tool ran.

    `answer` replaces the last message's text, which for a structured output may be wrapped in other things.
    """
    items: list[Item] = []
    for place, entry in responses(entries, path):
        calls = {f"{place}.{n}": call for n, call in enumerate(calls_in(entry["output"]))}
        if completed or any(f"call:{at}" in entries for at in calls):
            items += entry["output"]
            items += filter(None, (_output_item(call, at, entries) for at, call in calls.items()))
    if answer is not None and items and items[-1].get("role") == "assistant":
        items[-1] = with_text(items[-1], answer)
    return [*user_message(message), *items] if items or completed else []


def user_message(text: str) -> list[Any]:
    """Nothing for an empty text: the run then answers the history as it stands."""
    return [{"role": "user", "content": text}] if text else []


def _output_item(call: Item, place: str, entries: dict[str, Entry]) -> Item | None:
    result = entries.get(f"result:{place}", {"output": UNKNOWN_OUTCOME if f"call:{place}" in entries else _NOT_RUN})
    if call["type"] != "function_call":
        return result.get("item")
    return {"type": "function_call_output", "call_id": call["call_id"], "output": result["output"]}
