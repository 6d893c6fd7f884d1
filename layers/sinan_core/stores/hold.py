"""A session's lease: the right to write to it, for a while."""

from __future__ import annotations

import secrets

from sinan_core.stores.head import Head, HeadFields, SessionKey
from sinan_core.stores.rows import Rows


class LeaseLost(Exception):
    """Another process has taken over."""


class Hold:
    """A token that, once it is in the session's head, lets this process change the session until time runs out."""

    def __init__(self, rows: Rows, key: SessionKey, seconds: float) -> None:
        self._rows = rows
        self.key = key
        self.token = secrets.token_hex(8)
        self.seconds = seconds
        self.until = self._a_lease_from_now()

    @property
    def fields(self) -> HeadFields:
        """What taking the lease writes to the head."""
        return {"holder": self.token, "until": self.until, "expires": None}

    def keep(self) -> None:
        """Renew the lease if a third of it has gone."""
        until = self._a_lease_from_now()
        if until - self.until >= self.seconds * 1000 / 3:
            if not self._rows.try_write(self.key.update({"until": until}, holder=self.token)):
                raise LeaseLost
            self.until = until

    def poll(self) -> Head:
        """The head as it is now, if the lease is still ours."""
        head = self.key.read(self._rows)
        if head.holder != self.token:
            raise LeaseLost
        return head

    def _a_lease_from_now(self) -> int:
        return self._rows.clock.now_ms() + int(self.seconds * 1000)
