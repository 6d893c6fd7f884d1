"""A session's head: the one row that says who may write to it, who waits, and how long its history is."""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypedDict, Unpack

from sinan_core.errors import NotFound
from sinan_core.plain_json import dumps
from sinan_core.stores.gaps import Gaps
from sinan_core.stores.labels import Label, time_in
from sinan_core.stores.rows import FORMAT, Rows, digest
from sinan_core.stores.tables.table import Row, Write

HEAD = "~head"
"""Sorts after the turns, so that one query returns the head and the newest history together."""

NOBODY = ""
"""The `holder` of a free session. Format 1 leaves the field out, and admits a turn without reading the head if it is
missing. Keeping it makes that write fail, so that an older function cannot take a session that it cannot read."""

_FOR_EVER = 0


class HeadFields(TypedDict, total=False):
    """The head's row. `Head` says what each field means. `None` removes a field, or expects it to be missing."""

    w: str | None
    run: str | None
    holder: str | None
    until: int | None
    paused: int | None
    cancel: int | None
    waiting: str | None
    detached: str | None
    turns: int | None
    floor: int | None
    purged: int
    gaps: str | None
    kept: int | None
    epoch: str
    entry: str | None
    agent: str | None
    plain: int | None
    bare: int | None
    ipk: str | None
    isk: str | None
    label: str | None
    expires: int | None


class Repairs(NamedTuple):
    """How much of the history a provider has refused as it is stored. Each is the number of the last such turn."""

    plain: int = 0
    """These turns are sent without images, files and reasoning."""
    bare: int = 0
    """These are also sent without their tools' results."""


@dataclass(frozen=True)
class SessionKey:
    owner: str
    session_id: str

    @cached_property
    def digest(self) -> str:
        return digest(self.owner, self.session_id)

    @property
    def pk(self) -> str:
        return f"session#{self.digest}"

    def read(self, rows: Rows) -> Head:
        return Head.from_row(self, rows.get(self.pk, HEAD))

    def find(self, rows: Rows) -> Head:
        """The head of a session that exists."""
        head = self.read(rows)
        if not head.in_use or rows.clock.has_passed(head.expires):
            raise NotFound("session")
        return head

    def update(self, changes: HeadFields, /, **expect: Unpack[HeadFields]) -> Write:
        """A write by whoever takes or holds the session's lease. It brings the head up to the current format."""
        return Write("update", self.pk, HEAD, changes, expect)

    def first_in_list(self, now_ms: int) -> HeadFields:
        """The fields that put the session first in its owner's list. It needs a label too."""
        return {"ipk": listing_of(self.owner, archived=False), "isk": f"{now_ms:013d}{self.digest}"}


def listing_of(owner: str, *, archived: bool) -> str:
    return f"{'archived' if archived else 'sessions'}#{digest(owner)}"


def line_field(run_ids: list[str]) -> str | None:
    """The `waiting` or `detached` field for these runs."""
    return dumps(run_ids) if run_ids else None


@dataclass(frozen=True)
class Head:
    """A head as it was read. A session that has never been used has one with every field at its default."""

    key: SessionKey
    format: int = FORMAT
    write_id: str | None = None
    run: str | None = None
    """The run that owns the session, from its start to its end, whether or not anything is executing it."""
    holder: str = NOBODY
    """The fencing token of the process that is executing."""
    until: int = 0
    """When the session may next be claimed, in milliseconds: the end of a lease, a backoff or a wait."""
    paused: bool = False
    cancel: bool = False
    waiting: str | None = None
    """Ids of the runs queued behind it, as JSON."""
    detached: str | None = None
    """Ids of the runs that are making its detached calls, as JSON."""
    turns: int = 0
    """How many turns have ended, deleted ones included. Numbers are not used twice."""
    floor: int = 0
    """Turns up to this one are deleted."""
    purged: int = 0
    """The rows of turns up to this one are known to be gone."""
    gaps: Gaps = Gaps()  # noqa: RUF009 (frozen)
    kept: int | None = None
    """Until when the newest turn's row must exist, or 0 for ever. Format 1 does not say."""
    epoch: str | None = None
    """Changes whenever history is anything but appended to, which tells caches to start again."""
    entry: str | None = None
    agent: str | None = None
    """The agent that has the conversation, for turns addressed to `entry`."""
    repairs: Repairs = Repairs()  # noqa: RUF009 (a tuple)
    label: str | None = None
    used_at: float | None = None
    """The time by which it is listed, if it is."""
    expires: int | None = None

    @classmethod
    def from_row(cls, key: SessionKey, row: Row | None) -> Head:
        if row is None:
            return cls(key)
        return cls(
            key,
            format=row["v"],
            write_id=row["w"],
            run=row.get("run"),
            holder=row.get("holder", NOBODY),
            until=row.get("until", 0),
            paused="paused" in row,
            cancel="cancel" in row,
            waiting=row.get("waiting"),
            detached=row.get("detached"),
            turns=row.get("turns", 0),
            floor=row.get("floor", 0),
            purged=row.get("purged", 0),
            gaps=Gaps.from_field(row.get("gaps")),
            kept=row.get("kept"),
            epoch=row.get("epoch"),
            entry=row.get("entry"),
            agent=row.get("agent"),
            repairs=Repairs(row.get("plain", 0), row.get("bare", 0)),
            label=row.get("label"),
            used_at=time_in(row["isk"]) if "isk" in row else None,
            expires=row.get("expires"),
        )

    @property
    def queue(self) -> list[str]:
        return json.loads(self.waiting) if self.waiting else []

    @property
    def detached_runs(self) -> list[str]:
        return json.loads(self.detached) if self.detached else []

    @property
    def open_runs(self) -> list[str]:
        """The runs whose turns have been accepted and have not ended, oldest first."""
        return [self.run, *self.queue] if self.run else self.queue

    @property
    def in_use(self) -> bool:
        """Whether the session has a turn that is not deleted."""
        return bool(self.label or self.run or self.waiting or self.turns > self.floor)

    def without_turns(self, numbers: range) -> Head:
        """The head as it will be once these turns are replaced."""
        return replace(self, gaps=self.gaps.plus(numbers))

    def label_at(self, now_ms: int) -> Label:
        """A session that had expired by then begins again, without its title and metadata."""
        label = Label.from_field(self.label) if self.label else None
        if label is None or (label.expires and label.expires * 1000 <= now_ms):
            return Label(self.key.session_id, None, now_ms / 1000, None)
        return label

    def listed(self, agent: str | None, now_ms: int, expires: int | None) -> HeadFields:
        """The fields that put the session first in its owner's list, for a turn that is addressed to `agent`."""
        label = replace(self.label_at(now_ms), agent=self.agent or agent, updated_at=now_ms / 1000, expires=expires)
        return {**self.key.first_in_list(now_ms), "label": label.to_field()}

    def unpaused(self) -> HeadFields:
        if not (self.paused and self.label):
            return {"paused": None}
        return {"paused": None, "label": replace(Label.from_field(self.label), status=None).to_field()}

    def is_free(self, now_ms: int) -> bool:
        """Whether nothing holds the session back, so that its run, or else the first waiting one, may be claimed."""
        return self.until <= now_ms or (self.cancel and not self.holder)

    def is_stalled(self, now_ms: int) -> bool:
        """Whether there is work that nothing is doing."""
        return self.is_free(now_ms) and bool(self.run or self.waiting)

    def must_have_newest_turn(self, now: float) -> bool:
        """Whether the row of the last turn that this head counts can be relied on to exist."""
        return self.turns > self.floor and self.kept is not None and (self.kept == _FOR_EVER or now < self.kept)

    def amend(self, changes: HeadFields, /, **expect: Unpack[HeadFields]) -> Write:
        """A write from outside the lease. It leaves the format alone, since an older function may be the holder."""
        if self.write_id is None:
            return self.key.update({**changes, "holder": NOBODY}, w=None)
        if "label" in changes:  # it was made from the one that was read
            expect["label"] = self.label
        conditions: Mapping[str, Any] = {**expect, "v": self.format}
        return Write("update", self.key.pk, HEAD, {**changes, "v": self.format}, conditions)

    def amend_line(self, changes: HeadFields) -> Write:
        """As `amend`, on the condition that no run has come or gone."""
        return self.amend(changes, run=self.run, waiting=self.waiting, detached=self.detached, turns=self.turns or None)

    def without(self, run_id: str) -> HeadFields:
        return {
            "waiting": line_field([each for each in self.queue if each != run_id]),
            "detached": line_field([each for each in self.detached_runs if each != run_id]),
        }

    def with_turn_from_outside(self, run_id: str, expires: int | None) -> HeadFields:
        """For a run that ends without having the session."""
        fields = self.with_one_more_turn(expires) | self.without(run_id)
        if not (self.run or self.holder or fields["waiting"]):
            fields["expires"] = expires
        return fields

    def with_one_more_turn(self, expires: int | None) -> HeadFields:
        return {
            "turns": self.turns + 1,
            "kept": (expires or _FOR_EVER) if self.format == FORMAT else None,
            "epoch": self.epoch or secrets.token_hex(8),
        }
