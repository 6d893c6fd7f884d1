"""Cutting a conversation before one of its turns, for an edit or a fork. These functions block, as a store's do."""

from __future__ import annotations

from dataclasses import dataclass

from sinan_core.items import Item
from sinan_core.runtime.journal.lasting import lasting_items
from sinan_core.stores.head import Head
from sinan_core.stores.lease import Lease
from sinan_core.stores.store import Store
from sinan_core.stores.turn_rows import TurnItems, harmless_in


@dataclass(frozen=True)
class Cut:
    numbers: range
    """Those of the ended turns from the cut on."""
    lasting: list[Item]
    """What the model must go on knowing of them."""
    agent: str | None
    """Who had the conversation before the cut."""
    is_at_start: bool
    """No message comes before it."""


def numbers_from(store: Store, head: Head, run_id: str) -> range:
    """The run's turn and all later ones. If its row has expired, then so have all earlier ones."""
    return range(store.history.number_of_run(head, run_id) or head.floor + 1, head.turns + 1)


def cut_at(store: Store, head: Head, numbers: range) -> Cut:
    lasting: list[Item] = []
    for row in store.history.between(head, numbers.start, numbers.stop - 1):
        lasting += lasting_items(TurnItems.from_row(store.rows, row).items, harmless_in(store.rows, row))
    last = store.history.last_spoken(head, numbers.start)
    return Cut(numbers, lasting, last.get("agent", head.agent) if last else None, last is None)


def cut_before_run(store: Store, lease: Lease, run_id: str) -> Cut:
    """For a run that replaces another. It brings the lease's head up to date."""
    lease.head = lease.hold.poll()
    return cut_at(store, lease.head, numbers_from(store, lease.head, run_id))
