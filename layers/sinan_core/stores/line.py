"""A session's line: how runs join it, wait in it, leave it and are taken up."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from sinan_core.errors import Refusal, SessionBusy
from sinan_core.stores.detached import DetachedLease
from sinan_core.stores.head import NOBODY, Head, HeadFields, SessionKey, line_field
from sinan_core.stores.history import History
from sinan_core.stores.hold import Hold
from sinan_core.stores.journal_rows import JournalWrite
from sinan_core.stores.labels import Label
from sinan_core.stores.lease import Lease
from sinan_core.stores.record import RECORD, RunRecord, run_pk
from sinan_core.stores.rows import Rows
from sinan_core.stores.tables.table import Conflict, Row, Write
from sinan_core.stores.turn_rows import EndedTurn, turn_write
from sinan_core.types.events import RunEvent, RunFailed
from sinan_core.types.runs import Run

MAX_WAITING = 1000
_MAX_LINE_BYTES = 300_000  # the ids are in the head's row


class Duplicate(Exception):
    """The run id is taken. `record` is `None` if that run's session has been deleted."""

    def __init__(self, record: RunRecord | None) -> None:
        self.record = record


class Line:
    """A session runs one turn at a time. Its head names that run and those that wait, so order needs no queue."""

    def __init__(self, rows: Rows, history: History, lease_seconds: float) -> None:
        self._rows = rows
        self._history = history
        self._lease_seconds = lease_seconds

    def head(self, key: SessionKey) -> Head:
        return key.read(self._rows)

    def admit(self, record: RunRecord, request: Any) -> Lease:
        """Create the run and take its idle session, or do neither: raises `Duplicate` or `SessionBusy`."""
        record = replace(
            record.accepted(self._rows, request, self._a_lease_from_now()), status="in_progress", attempts=1
        )
        key, hold = record.session, Hold(self._rows, record.session, self._lease_seconds)
        fields: HeadFields = {**hold.fields, **key.first_in_list(record.created), "run": record.run_id}
        label = Label(key.session_id, record.agent, record.created / 1000, record.expires).to_field()
        take = replace(key.update(fields, run=None, until=None, waiting=None), defaults={"label": label})
        if not (created := self._create(record, take)):
            self._rows.discard(record.pk, record.request)
            raise SessionBusy
        return Lease(self._rows, self._history, hold, created, Head(key, label=label, used_at=record.created / 1000))

    def enqueue(self, record: RunRecord, request: Any, *, only_if_idle: bool = False) -> RunRecord:
        """Create the run at the back of its session's line."""
        record, key = record.accepted(self._rows, request, self._a_lease_from_now()), record.session
        while True:
            head = self.head(key)
            waiting = line_field([*head.queue, record.run_id]) or ""
            is_busy = only_if_idle and bool(head.open_runs)
            if is_busy or len(head.queue) >= MAX_WAITING or len(waiting.encode()) > _MAX_LINE_BYTES:
                break
            listed = head.listed(record.agent, record.created, record.expires)
            joins = head.amend({**listed, "waiting": waiting, "expires": None}, waiting=head.waiting, run=head.run)
            if created := self._create(record, joins):
                return created
        self._rows.discard(record.pk, record.request)
        if existing := self._rows.get(record.pk, RECORD):
            raise Duplicate(RunRecord.from_row(existing))
        if is_busy:
            raise SessionBusy
        raise Refusal("session_full", f"{len(head.queue)} jobs are already waiting in this session.")

    def claim(self, key: SessionKey, only: str | None = None) -> Lease | Head:
        """Take the session's current run if nothing holds it, or else its first waiting one.

        With `only`, take nothing but that run. Returns the head when there is nothing to take.
        """
        while True:
            head, now = self.head(key), self._rows.clock.now_ms()
            if head.is_stalled(now) and only in (None, head.open_runs[0]):
                with suppress(Conflict):
                    if lease := self._take_first(head):
                        return lease
            elif head.holder and head.is_free(now) and not head.run:  # a process died inside `session.turn()`
                self._rows.try_write(key.update({"holder": NOBODY, "until": None}, w=head.write_id))
            else:
                return head

    def ask_to_cancel(self, record: RunRecord) -> bool:
        """Flag the session's current run, if it is this one."""
        head = self.head(record.line)
        return head.run == record.run_id and bool(self._rows.try_write(head.amend({"cancel": 1}, run=head.run)))

    def withdraw(self, record: RunRecord, run: Run, turn: EndedTurn, announce: bool) -> RunRecord | None:
        """End a run that waits in line, and its turn; `None` if it does not, or the line has changed meanwhile."""
        head, expires = self.head(record.session), self._rows.expiry()
        if record.run_id not in head.queue:
            return None
        ending = JournalWrite(record.writes, record.attempts + 1)
        ending.events.append(RunEvent(ending.next_event_id(), RunFailed(run)))
        ended = replace(
            record.ended_with(self._rows, ending.pack(self._rows, record), head.turns + 1),
            status=run.status,
            unannounced=announce,
            due=self._a_lease_from_now() if announce else None,
        )
        leaves = head.amend_line(head.with_turn_from_outside(record.run_id, expires))
        stored = turn_write(self._rows, head.key, head.turns + 1, turn, expires)
        try:
            ended = ended.save(self._rows, leaves, stored)
        except Conflict:
            return None
        self._rows.discard(record.pk, record.request, record.result, record.answers)
        return ended

    def _take_first(self, head: Head) -> Lease | None:
        """Take the first open run. If it turns out to be gone, drop it from the line and return `None`."""
        key, (run_id, *rest) = head.key, head.open_runs
        row = self._rows.get(run_pk(key.owner, run_id), RECORD)
        record = row and RunRecord.from_row(row)
        if not record or record.ended:
            free: HeadFields = {**head.unpaused(), "run": None, "holder": NOBODY, "until": None, "cancel": None}
            drop = key.update({**free, "waiting": line_field(rest)}, w=head.write_id)
            self._rows.write(drop, _still(run_pk(key.owner, run_id), row))
            return None
        hold = Hold(self._rows, key, self._lease_seconds)
        claimed = replace(
            record,
            status="in_progress",
            attempts=record.attempts + 1,
            crashes=record.crashes + bool(head.run and head.holder),
            due=hold.until,
        )
        fields: HeadFields = {**hold.fields, **head.unpaused(), "run": run_id, "waiting": line_field(rest)}
        claimed = claimed.save(self._rows, key.update(fields, w=head.write_id))
        kind = DetachedLease if record.apart else Lease
        head = replace(head, label=fields.get("label", head.label))
        return kind(self._rows, self._history, hold, claimed, head, record.status)

    def _create(self, record: RunRecord, head: Write) -> RunRecord | None:
        """`None` if it is the head that does not allow it."""
        try:
            return record.save(self._rows, head)
        except Conflict as conflict:
            found = conflict.found
        if found is None:
            return None
        if self._rows.expired(found):  # the id is free again, though DynamoDB has yet to remove its row
            self._rows.try_write(Write("delete", record.pk, RECORD, expect={"w": found["w"]}))
            return self._create(record, head)
        existing = RunRecord.from_row(found)
        if not existing or existing.generation != record.generation:
            self._rows.discard(record.pk, record.request)
        raise Duplicate(existing)

    def _a_lease_from_now(self) -> int:
        return self._rows.clock.now_ms() + int(self._lease_seconds * 1000)


def _still(pk: str, row: Row | None) -> Write:
    """A write that changes nothing, and fails unless a run's row is as it was read.

    The row and the head are written in one transaction, and a read can see the head's half of it first.
    """
    if row is None:
        return Write("delete", pk, RECORD, expect={"w": None})
    return Write("update", pk, RECORD, {"v": row["v"]}, {"w": row["w"]})
