"""Cutting a conversation before one of its turns, for an edit or a fork. What is not `async` here blocks."""

from __future__ import annotations

from dataclasses import dataclass

from sinan_core.items import Item
from sinan_core.runtime.journal.lasting import lasting_items
from sinan_core.runtime.runs.reading import stored_request
from sinan_core.stores.head import Head
from sinan_core.stores.lease import Lease
from sinan_core.stores.store import Store
from sinan_core.stores.tables.table import Row
from sinan_core.stores.turn_rows import TurnItems, harmless_in, number_of


@dataclass(frozen=True)
class Cut:
    head: Head
    """As it is without the turns that are left out."""
    lasting: list[Item]
    """What the model must go on knowing of them."""
    agent: str | None
    """Who had the conversation before them."""
    is_at_start: bool
    """No run's turn comes before them."""


def without_turns_from(store: Store, head: Head, run_id: str) -> Head | None:
    """The head without the run's turn and those that were accepted after it. `None` if it has no such ended turn.

    A turn is numbered when it ends, so an earlier message can have a higher number than one that was stopped in line.
    """
    accepted: dict[int, int | None] = {}
    for row in store.history.backwards(head):
        if row.get("run") == run_id:
            start, earlier = number_of(row), [number for number, at in accepted.items() if at and at < row.get("at", 0)]
            for stop in [*sorted(earlier), head.turns + 1]:
                head, start = head.without_turns(range(start, stop)), stop + 1
            return head
        accepted[number_of(row)] = row.get("at")
    return None


def as_transcript_shows(store: Store, head: Head) -> Head:
    """The head without the turns that its first open run is replacing."""
    record = store.runs.get(head.key.owner, head.open_runs[0]) if head.open_runs else None
    request = stored_request(store, record) if record else None
    return (without_turns_from(store, head, request.replace) if request and request.replace else None) or head


def cut_between(store: Store, whole: Head, shorter: Head) -> Cut:
    """`shorter` is the same head with more gaps."""
    lasting: list[Item] = []
    for first, last in sorted({*shorter.gaps.pairs} - {*whole.gaps.pairs}):
        for row in store.history.between(whole, first, last):
            lasting += lasting_items(TurnItems.from_row(store.rows, row).items, harmless_in(store.rows, row))
    spoken = (row for row in store.history.backwards(shorter) if "run" in row and _has_items(store, row))
    last_spoken = next(spoken, None)
    return Cut(shorter, lasting, _agent_of(store, whole, last_spoken) if last_spoken else None, last_spoken is None)


async def cut_for(store: Store, lease: Lease, replaced: str | None) -> Cut | None:
    """For the lease's run. If the turn to replace has expired or been replaced since, the run removes nothing."""
    if replaced is None:
        return None
    head = await store.call(lease.read_head_again)
    shorter = await store.call(without_turns_from, store, head, replaced)
    return await store.call(cut_between, store, head, shorter) if shorter else None


def _has_items(store: Store, row: Row) -> bool:
    return bool(TurnItems.from_row(store.rows, row, whole=False).items)


def _agent_of(store: Store, head: Head, row: Row) -> str | None:
    """Format 1 has it only in the run's result."""
    if "agent" in row:
        return str(row["agent"])
    record = store.runs.get(head.key.owner, row["run"])
    run = store.runs.result(record) if record else None
    return run.agent if run else None
