"""The few operations that Sinan needs from a database."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

Row = dict[str, Any]
"""Strings, integers and bytes by name, with the keys `pk` and `sk` among them."""

ABSENT: Mapping[str, Any] = {"pk": None}
"""The `expect` of a write that must create its row."""


@dataclass(frozen=True, slots=True)
class Write:
    """One change to one row. `None` in `fields` removes a field, and in `expect` demands that it is missing."""

    kind: Literal["put", "update", "delete"]
    pk: str
    sk: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    expect: Mapping[str, Any] = field(default_factory=dict)
    add: Mapping[str, int] = field(default_factory=dict)

    def applied_to(self, row: Row | None) -> Row | None:
        """The row as this write leaves it, for tables that have no conditional writes of their own."""
        old = row or {}
        if any(old.get(name) != value for name, value in self.expect.items()):
            raise Conflict
        if self.kind == "delete":
            return None
        new = {**(old if self.kind == "update" else {}), **self.fields, "pk": self.pk, "sk": self.sk}
        new |= {name: old.get(name, 0) + amount for name, amount in self.add.items()}
        return {name: value for name, value in new.items() if value is not None}


class Conflict(Exception):
    """A write's expectation did not hold, so nothing was written."""

    found: Row | None = None
    """The row that the first write was aimed at, as it stood just afterwards."""


class Table(Protocol):
    """Synchronous and thread-safe. Failures other than `Conflict` are `StorageUnavailable`."""

    blocking: bool
    """Whether calls wait on I/O, and so must stay off the event loop."""

    def get(self, pk: str, sk: str) -> Row | None:
        """A consistent read."""

    def scan(self, pk: str, low: str, high: str, *, reverse: bool = False) -> Iterator[Row]:
        """A consistent, lazy read of the rows with `low <= sk <= high`, in key order."""

    def listing(self, ipk: str, below: str, page: int) -> Iterator[Row]:
        """`isk` and `label` of rows with this `ipk` and `isk < below`, highest first. May lag behind writes."""

    def write(self, writes: Sequence[Write]) -> None:
        """All of the writes, or none."""
