"""What each account has spent today (UTC), and what the model calls that are under way may add to it."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from typing import NamedTuple

from sinan_core.stores.rows import LAST, Rows, digest
from sinan_core.stores.tables.table import Row, Write

_DAY = 86_400
_SHARDS = 16  # one account's concurrent transactions rarely meet on a row
_RESERVED = "!"
"""Starts a reservation's key. It sorts before the shards, where format 1 does not look."""


class Spend(NamedTuple):
    tokens: int = 0
    nanodollars: int = 0

    def plus(self, other: Spend) -> Spend:
        return Spend(self.tokens + other.tokens, self.nanodollars + other.nanodollars)


class Reservation(NamedTuple):
    """The key of the row that sets an amount aside for one model call."""

    pk: str
    sk: str

    def release(self) -> Write:
        return Write("delete", self.pk, self.sk)


class Spending:
    """An account is a caller, a user or a tenant. Its day is one partition, which a single query reads."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def charge(self, account: str, spend: Spend) -> Write:
        """These rows are the same in both formats and keep the first one's number, so old and new share a cap."""
        fields = {"v": 1, "expires": int(self._rows.clock.now()) + 2 * _DAY}
        return Write("update", self._today(account), str(secrets.randbelow(_SHARDS)), fields, add=spend._asdict())

    def reservation(self, account: str, name: str) -> Reservation:
        return Reservation(self._today(account), _RESERVED + name)

    def reserve(self, reservations: Iterable[Reservation], spend: Spend, until: float) -> None:
        """Set an amount aside until it is released, or until this time if its process dies."""
        fields = {**spend._asdict(), "expires": int(until) + 1}
        self._rows.write(*(Write("put", each.pk, each.sk, fields) for each in reservations))

    def release(self, reservations: Iterable[Reservation]) -> None:
        self._rows.write(*(each.release() for each in reservations))

    def today(self, account: str, own: Reservation | None = None) -> tuple[Spend, Spend]:
        """What is spent, and what is set aside apart from `own`."""
        rows = list(self._rows.scan(self._today(account), _RESERVED, LAST))
        reserved = [row for row in rows if row["sk"].startswith(_RESERVED) and (row["pk"], row["sk"]) != own]
        spent = _total(row for row in rows if not row["sk"].startswith(_RESERVED))
        return spent, _total(row for row in reserved if not self._rows.expired(row))

    def _today(self, account: str) -> str:
        return f"spend#{digest(account, int(self._rows.clock.now() // _DAY))}"


def _total(rows: Iterable[Row]) -> Spend:
    total = Spend()
    for row in rows:
        total = total.plus(Spend(row["tokens"], row["nanodollars"]))
    return total
