"""What a program gives a paused run when it resumes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sinan_core.plain_json import as_text, loads_strictly
from sinan_core.runtime.dependencies import Dependencies
from sinan_core.runtime.runs.answers import answer, end_pause_if_due, signal
from sinan_core.runtime.runs.decisions import decide
from sinan_core.stores.record import RunRecord
from sinan_core.types.runs import Decision


@dataclass(frozen=True)
class Replies:
    """With none at all, the run goes on if a sleep or a timeout is over."""

    decisions: Sequence[Mapping[str, Any]]
    answers: Sequence[Mapping[str, Any]]
    signals: Mapping[str, Any] | None

    def __post_init__(self) -> None:
        for each in self.decisions:
            is_whole = "id" in each and isinstance(each.get("approve"), bool)
            fits = isinstance(each.get("reason") or "", str) and isinstance(each.get("arguments"), Mapping | None)
            if not (is_whole and fits):
                raise ValueError(
                    "Each decision needs an 'id', and 'approve' as True or False. "
                    "A 'reason' is text, and 'arguments' are a dict."
                )
        if not all(isinstance(each, Mapping) and {"id", "value"} <= each.keys() for each in self.answers):
            raise ValueError("Each answer needs an 'id' and a 'value'.")

    async def give_to(self, dependencies: Dependencies, record: RunRecord) -> RunRecord:
        decisions = [Decision.parse({**each, "arguments": _as_json(each.get("arguments"))}) for each in self.decisions]
        record = await decide(dependencies, record, decisions, by=None)
        record = await answer(dependencies, record, [(each["id"], _as_json(each["value"])) for each in self.answers])
        for name, value in (self.signals or {}).items():
            record, *_ = await signal(dependencies, record, name, _as_json(value))
        return await end_pause_if_due(dependencies, record)


def _as_json(value: Any) -> Any:
    return loads_strictly(as_text([value]))[0]
