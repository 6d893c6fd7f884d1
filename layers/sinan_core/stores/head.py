"""A session's head: the one row that says who may write to it, who waits, and how long its history is."""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from sinan_core.stores.rows import Rows, digest, dumps, now_ms
from sinan_core.stores.tables.table import Row, Write

HEAD = "~head"
"""Sorts after the turns, so that one query returns the head and the newest history together."""


@dataclass(frozen=True)
class SessionKey:
    caller: str
    session_id: str

    @cached_property
    def digest(self) -> str:
        return digest(self.caller, self.session_id)

    @property
    def pk(self) -> str:
        return f"session#{self.digest}"

    def update(self, changes: Mapping[str, Any], /, **expect: Any) -> Write:
        return Write("update", self.pk, HEAD, changes, expect)

    def read(self, rows: Rows) -> Head:
        return Head.of(rows.get(self.pk, HEAD))


def listing_of(caller: str, archived: bool) -> str:
    return f"{'archived' if archived else 'sessions'}#{digest(caller)}"


@dataclass(frozen=True)
class Head:
    w: str | None = None
    run: str | None = None
    """The run that owns the session, from its start to its end, whether or not anything is executing it."""
    holder: str | None = None
    """The fencing token of the process that is executing."""
    until: int | None = None
    """When the session may next be claimed: the end of a lease, a backoff or the wait for an approval."""
    paused: int | None = None
    cancel: int | None = None
    waiting: str | None = None
    """Ids of the runs queued behind it, as JSON."""
    turns: int | None = None
    floor: int | None = None
    """Turns up to this one are deleted."""
    epoch: str | None = None
    """Changes whenever history is anything but appended to, which tells caches to start again."""
    entry: str | None = None
    agent: str | None = None
    """The agent that has the conversation, for turns addressed to `entry`."""
    label: str | None = None
    expires: int | None = None

    @classmethod
    def of(cls, row: Row | None) -> Head:
        return cls(**{name: row[name] for name in _FIELDS if name in row}) if row else cls()

    @property
    def queue(self) -> list[str]:
        return json.loads(self.waiting) if self.waiting else []

    @property
    def free(self) -> bool:
        """Whether nothing holds the session back, so that its run, or else the first waiting one, may be claimed."""
        return (self.until or 0) <= now_ms() or bool(self.cancel and not self.holder)

    @property
    def stalled(self) -> bool:
        """Whether there is work that nothing is doing."""
        return self.free and bool(self.run or self.waiting)

    def after_turn(self, key: SessionKey, expires: int | None, *, listed: bool, agent: str | None) -> dict[str, Any]:
        """The fields that change when one more turn is stored."""
        changes: dict[str, Any] = {
            "turns": (self.turns or 0) + 1,
            "epoch": self.epoch or secrets.token_hex(8),
            "expires": None if self.waiting else expires,
        }
        if listed:
            now = now_ms()
            label = {"session_id": key.session_id, "agent": agent, "updated_at": now / 1000, "expires": expires}
            changes |= {"ipk": listing_of(key.caller, False), "isk": f"{now:013d}{key.digest}", "label": dumps(label)}
        return changes


_FIELDS = tuple(field.name for field in fields(Head))
