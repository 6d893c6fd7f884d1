"""Reading a session's ended turns, with a bounded cache of the newest ones."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from sinan_core.items import Item
from sinan_core.stores.head import HEAD, Head, SessionKey
from sinan_core.stores.rows import Rows
from sinan_core.stores.tables.table import Row
from sinan_core.stores.turn_rows import TurnItems, number_of, turn_key

_CACHE_BYTES = 32_000_000
_GAP_WORTH_A_QUERY = 16  # shorter ones are read and passed over
_FIRST_LOOK = 8
_ITEM_OVERHEAD = 700  # what a parsed item takes in memory beyond its text


@dataclass(frozen=True)
class _Cached:
    epoch: str | None
    turns: list[TurnItems]
    """Consecutive, newest first."""
    weight: int


class History:
    """The cache is checked against the head on each use, so it cannot be stale."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._cache: OrderedDict[str, _Cached] = OrderedDict()
        self._weight = 0
        self._lock = threading.Lock()

    def recent(self, key: SessionKey, chars: int) -> tuple[Head, list[TurnItems]]:
        """The head, and as many of the newest turns as could fit in `chars` if they were abridged, newest first.

        Only turns newer than the cached ones are read. Past the first `chars`, large turns come abridged.
        """
        cached = self._cache.get(key.pk)
        known = cached.turns if cached else []
        newest_known = known[0].number if known else 0
        head, fresh = self.newest_first(key, above=newest_known)
        if cached and cached.epoch != head.epoch:
            known = []
        older = self.between(head, 1, known[-1].number - 1 if known else newest_known, reverse=True)
        turns = self._as_many_as_fit(chain(fresh, known, older), chars)
        self._keep(key, _Cached(head.epoch, turns, sum(map(_memory, turns))))
        return head, turns

    def uncached(self, head: Head, chars: int) -> list[TurnItems]:
        """As `recent`, for a head that is not the stored one."""
        return self._as_many_as_fit(self.between(head, 1, head.turns, reverse=True), chars)

    def backwards(self, head: Head) -> Iterator[Row]:
        """For a search that mostly ends near the newest turn. It reads in growing steps, as a query can bring 1 MB."""
        last, step = head.turns, _FIRST_LOOK
        while last > head.floor:
            yield from self.between(head, last - step + 1, last, reverse=True)
            last, step = last - step, step * 4

    def newest_first(self, key: SessionKey, above: int = 0) -> tuple[Head, Iterator[Row]]:
        """The head and, from the same query, the rows of the turns after number `above`."""

        def read() -> tuple[Head, Row | None, Iterator[Row]]:
            rows = self._rows.scan(key.pk, turn_key(above + 1), HEAD, reverse=True)
            first = next(rows, None)
            head = Head.from_row(key, first if first and first["sk"] == HEAD else None)
            return head, next(rows, None), rows

        def is_whole(found: tuple[Head, Row | None, Iterator[Row]]) -> bool:
            head, newest, _ = found
            if head.turns <= above or not head.must_have_newest_turn(self._rows.clock.now()):
                return True
            return newest is not None and number_of(newest) >= head.turns

        head, newest, rest = self._rows.read_whole(read, is_whole)
        return head, self._up_to_a_long_gap(head, chain([newest] if newest else [], rest), above)

    def between(self, head: Head, first: int, last: int, *, reverse: bool = False) -> Iterator[Row]:
        """The rows of the turns with these numbers. Nothing is read until the first is asked for."""
        numbers = range(max(first, head.floor + 1), min(last, head.turns) + 1)
        stretches = head.gaps.around(numbers, longer_than=_GAP_WORTH_A_QUERY)
        for stretch in reversed(stretches) if reverse else stretches:
            rows = self._rows.scan(head.key.pk, turn_key(stretch[0]), turn_key(stretch[-1]), reverse=reverse)
            yield from (row for row in rows if self._is_live(head, row))

    def remember(self, key: SessionKey, epoch: str, number: int, items: Sequence[Item], expires: int | None) -> None:
        """Cache a turn that this process has just stored."""
        turn = TurnItems.of(items, number, expires)
        cached = self._cache.get(key.pk)
        if cached is None or cached.epoch != epoch or cached.turns[0].number != number - 1:
            cached = _Cached(epoch, [], 0)
        self._keep(key, _Cached(epoch, [turn, *cached.turns], cached.weight + _memory(turn)))

    def forget(self, key: SessionKey) -> None:
        self._keep(key, _Cached(None, [], 0))

    def _as_many_as_fit(self, sources: Iterable[Row | TurnItems], chars: int) -> list[TurnItems]:
        turns, room, room_for_bulk = [], chars, chars
        for source in sources:
            if isinstance(source, TurnItems):
                turn = source if room_for_bulk > 0 else source.abridged_if_large()
            else:
                turn = TurnItems.from_row(self._rows, source, whole=room_for_bulk > 0)
            if self._rows.clock.has_passed(turn.expires):
                break
            turns.append(turn)
            room, room_for_bulk = room - turn.least_chars(chars), room_for_bulk - turn.chars
            if room <= 0:
                break
        return turns

    def _up_to_a_long_gap(self, head: Head, rows: Iterator[Row], above: int) -> Iterator[Row]:
        """Use the rows of the head's own query until it runs into many replaced turns, and then query past them."""
        passed_over = 0
        for row in rows:
            passed_over = passed_over + 1 if number_of(row) in head.gaps else 0
            if passed_over > _GAP_WORTH_A_QUERY:
                yield from self.between(head, above + 1, number_of(row), reverse=True)
                return
            if self._is_live(head, row):
                yield row

    def _is_live(self, head: Head, row: Row) -> bool:
        number = number_of(row)
        return head.floor < number <= head.turns and number not in head.gaps and not self._rows.expired(row)

    def _keep(self, key: SessionKey, cached: _Cached) -> None:
        with self._lock:
            if old := self._cache.pop(key.pk, None):
                self._weight -= old.weight
            if cached.turns and cached.weight <= _CACHE_BYTES:
                self._cache[key.pk] = cached
                self._weight += cached.weight
            while self._weight > _CACHE_BYTES:
                self._weight -= self._cache.popitem(last=False)[1].weight


def _memory(turn: TurnItems) -> int:
    return sum(turn.sizes) + _ITEM_OVERHEAD * (len(turn.sizes) + 1)
