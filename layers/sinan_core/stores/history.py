"""A session's history: one row for each turn, read newest first through a bounded cache."""

from __future__ import annotations

import json
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from sinan_core.stores.head import HEAD, Head, SessionKey
from sinan_core.stores.rows import LAST, Rows, dumps, expired
from sinan_core.stores.tables.table import Row, Write

Item = dict[str, Any]

_CACHE_BYTES = 32_000_000
_ITEM_OVERHEAD = 700  # what a parsed item takes in memory beyond its text


class Turn(NamedTuple):
    number: int
    items: list[Item]
    sizes: list[int]
    """Each item's length as JSON."""
    chars: int
    expires: int | None

    @classmethod
    def parse(cls, number: int, text: str, expires: int | None = None) -> Turn:
        lines = text.split("\n") if text else []
        return cls(number, json.loads(f"[{','.join(lines)}]"), list(map(len, lines)), len(text), expires)


def as_lines(items: Sequence[Any]) -> str:
    return "\n".join(map(dumps, items))


def turn_key(number: int) -> str:
    return f"turn#{number:010d}"


@dataclass(frozen=True)
class _Cached:
    epoch: str | None
    turns: list[Turn]
    """Consecutive, newest first."""
    weight: int


class History:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._cache: OrderedDict[str, _Cached] = OrderedDict()
        self._weight = 0
        self._lock = threading.Lock()

    def recent(self, key: SessionKey, chars: int, weigh: Callable[[Turn], int]) -> tuple[Head, list[Turn]]:
        """The head, and the newest turns that together weigh `chars`, newest first.

        Only turns newer than the cached ones are read. The turns are shared: do not change them.
        """
        cached = self._cache.get(key.pk)
        known = cached.turns if cached else []
        head, fresh = self.newest_first(key, above=known[0].number if known else 0)
        older = self._older(key, head, known[-1].number) if known else iter(())
        if cached and cached.epoch != head.epoch:
            known, older = [], self._older(key, head, known[0].number + 1)
        turns = []
        for turn in chain(fresh, known, older):
            if expired(turn.expires):
                break
            turns.append(turn)
            if (chars := chars - weigh(turn)) <= 0:
                break
        self._keep(key, _Cached(head.epoch, turns, sum(map(_memory, turns))))
        return head, turns

    def remember(self, key: SessionKey, epoch: str, turn: Turn) -> None:
        """Cache a turn that this process has just stored."""
        cached = self._cache.get(key.pk)
        if cached is None or cached.epoch != epoch or cached.turns[0].number != turn.number - 1:
            cached = _Cached(epoch, [], 0)
        self._keep(key, _Cached(epoch, [turn, *cached.turns], cached.weight + _memory(turn)))

    def forget(self, key: SessionKey) -> None:
        self._keep(key, _Cached(None, [], 0))

    def newest_first(self, key: SessionKey, above: int = 0) -> tuple[Head, Iterator[Turn]]:
        rows = self._rows.scan(key.pk, turn_key(above + 1), HEAD, reverse=True)
        first = next(rows, None)
        head = Head.of(first if first and first["sk"] == HEAD else None)
        return head, self._turns(key, head, rows)

    def oldest_first(self, key: SessionKey, head: Head, above: int) -> Iterator[Turn]:
        low = turn_key(max(above, head.floor or 0) + 1)
        return self._turns(key, head, self._rows.scan(key.pk, low, f"turn#{LAST}"))

    def write(self, key: SessionKey, number: int, text: str, expires: int | None, run_id: str | None) -> Write:
        data = self._rows.pack(key.pk, text, expires, turn_key(number))
        return Write("put", key.pk, turn_key(number), {"data": data, "run": run_id, "expires": expires})

    def _older(self, key: SessionKey, head: Head, below: int) -> Iterator[Turn]:
        low = (head.floor or 0) + 1
        if low < below and head.turns:
            yield from self._turns(key, head, self._rows.scan(key.pk, turn_key(low), turn_key(below - 1), reverse=True))

    def _turns(self, key: SessionKey, head: Head, rows: Iterator[Row]) -> Iterator[Turn]:
        for row in rows:
            number = int(row["sk"].removeprefix("turn#"))
            if (head.floor or 0) < number <= (head.turns or 0) and not expired(row.get("expires")):
                yield Turn.parse(number, self._rows.unpack(key.pk, row["data"]), row.get("expires"))

    def _keep(self, key: SessionKey, cached: _Cached) -> None:
        with self._lock:
            if old := self._cache.pop(key.pk, None):
                self._weight -= old.weight
            if cached.turns and cached.weight <= _CACHE_BYTES:
                self._cache[key.pk] = cached
                self._weight += cached.weight
            while self._weight > _CACHE_BYTES:
                self._weight -= self._cache.popitem(last=False)[1].weight


def _memory(turn: Turn) -> int:
    return turn.chars + _ITEM_OVERHEAD * (len(turn.sizes) + 1)
