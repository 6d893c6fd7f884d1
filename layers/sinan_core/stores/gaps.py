"""The numbers of a session's turns that have been replaced. Their rows stay, and readers pass over them."""

from __future__ import annotations

import json
from bisect import bisect_right
from dataclasses import dataclass
from typing import Self

from sinan_core.plain_json import dumps

MAX_GAPS = 2000
"""They are in the head's row. Turns that are replaced one after the other make one gap."""


@dataclass(frozen=True)
class Gaps:
    pairs: tuple[tuple[int, int], ...] = ()
    """The first and the last number of each gap, in order. No two touch."""

    @classmethod
    def from_field(cls, text: str | None) -> Self:
        return cls(tuple(map(tuple, json.loads(text)))) if text else cls()

    def to_field(self) -> str | None:
        return dumps(self.pairs) if self.pairs else None

    def __contains__(self, number: int) -> bool:
        position = bisect_right(self.pairs, number, key=lambda pair: pair[0])
        return position > 0 and number <= self.pairs[position - 1][1]

    def plus(self, numbers: range) -> Self:
        merged: list[tuple[int, int]] = []
        for first, last in sorted([*self.pairs, (numbers[0], numbers[-1])] if numbers else self.pairs):
            if merged and first <= merged[-1][1] + 1:
                first, last = merged[-1][0], max(merged.pop()[1], last)
            merged.append((first, last))
        return type(self)(tuple(merged))

    def around(self, numbers: range, *, longer_than: int = 0) -> list[range]:
        """The stretches of these numbers that lie outside the gaps, in order. Short gaps can be ignored."""
        stretches, start = [], numbers.start
        for first, last in self.pairs:
            if last - first >= longer_than:
                stretches.append(range(start, min(first, numbers.stop)))
                start = max(start, last + 1)
        return [stretch for stretch in (*stretches, range(start, numbers.stop)) if stretch]
