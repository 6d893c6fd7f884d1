"""What each caller has spent today (UTC)."""

from __future__ import annotations

import secrets
import time
from typing import NamedTuple

from sinan_core.stores.rows import LAST, Rows, digest
from sinan_core.stores.tables.table import Write

_DAY = 86_400
_SHARDS = 16  # one caller's concurrent transactions rarely meet on a row


class Spend(NamedTuple):
    tokens: int = 0
    nanodollars: int = 0

    def plus(self, other: Spend) -> Spend:
        return Spend(self.tokens + other.tokens, self.nanodollars + other.nanodollars)


def spend_write(caller: str, spend: Spend) -> Write:
    """Goes into the transaction that records the model's response, so that it is counted exactly once."""
    expires = {"expires": int(time.time()) + 2 * _DAY}
    return Write("update", _today(caller), str(secrets.randbelow(_SHARDS)), expires, add=spend._asdict())


def spent_today(rows: Rows, caller: str) -> Spend:
    shards = list(rows.scan(_today(caller), "0", LAST))
    return Spend(*(sum(row[name] for row in shards) for name in Spend._fields))


def _today(caller: str) -> str:
    return f"spend#{digest(caller, int(time.time() // _DAY))}"
