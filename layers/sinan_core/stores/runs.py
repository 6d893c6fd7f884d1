"""How runs enter a session, wait in it, and change hands."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sinan_core.refusals import Refusal, SessionBusy
from sinan_core.stores.head import Head, SessionKey
from sinan_core.stores.history import History
from sinan_core.stores.lease import Hold, Lease, Step, read_steps
from sinan_core.stores.record import DUE_LISTINGS, RECORD, RunRecord, run_pk
from sinan_core.stores.rows import LAST, Rows, dumps, expired, now_ms
from sinan_core.stores.tables.table import ABSENT, Conflict, Write

MAX_WAITING = 1000


class Duplicate(Exception):
    """The run id is taken."""

    def __init__(self, record: RunRecord) -> None:
        self.record = record


class Runs:
    def __init__(self, rows: Rows, history: History, lease_seconds: float) -> None:
        self._rows = rows
        self._history = history
        self.lease_seconds = lease_seconds

    def get(self, caller: str, run_id: str) -> RunRecord | None:
        row = self._rows.get(run_pk(caller, run_id), RECORD)
        return RunRecord.of(row) if row and not expired(row.get("expires")) else None

    def shared_with(self, approver: str, run_id: str) -> list[RunRecord]:
        """Other callers' runs of this id that have asked this caller for a decision."""
        pointers = self._rows.scan(run_pk(approver, run_id), "via#", f"via#{LAST}")
        return [record for row in pointers if (record := self.get(row["owner"], run_id))]

    def result(self, record: RunRecord) -> Any:
        return record.result and self._rows.load(record.pk, record.result)

    def steps(self, record: RunRecord, start: int = 0) -> list[Step]:
        return list(read_steps(self._rows, record, start))

    def head(self, key: SessionKey) -> Head:
        return key.read(self._rows)

    def admit(self, record: RunRecord, request: Any) -> Lease:
        """Create the run and take its idle session, or do neither: raises `Duplicate` or `SessionBusy`."""
        record = self._new(record, request, status="in_progress", attempts=1)
        hold = self._hold(record.session)
        take = hold.key.update({**hold.fields, "run": record.run_id}, run=None, holder=None, waiting=None)
        if not self._create(record, take):
            self._rows.discard(record.pk, record.request)
            raise SessionBusy
        return Lease(self._rows, self._history, hold, record, Head())

    def enqueue(self, record: RunRecord, request: Any) -> RunRecord:
        """Create the run at the back of its session's line."""
        record = self._new(record, request, status="queued")
        while len((head := self.head(record.session)).queue) < MAX_WAITING:
            line = {"waiting": dumps([*head.queue, record.run_id]), "expires": None}
            if self._create(record, record.session.update(line, waiting=head.waiting)):
                return record
        self._rows.discard(record.pk, record.request)
        if existing := self.get(record.caller, record.run_id):
            raise Duplicate(existing)
        raise Refusal("session_full", f"{MAX_WAITING} jobs are already waiting in this session.")

    def claim(self, key: SessionKey, only: str | None = None) -> Lease | Head:
        """Take the session's current run if nothing holds it, or else its first waiting one.

        With `only`, take nothing but that run, as the current one. Returns the head when there is nothing to take.
        """
        while (head := self.head(key)).stalled and (only is None or only == head.run):
            run_id, *rest = [head.run, *head.queue] if head.run else head.queue
            hold = self._hold(key)
            fields = {**hold.fields, "run": run_id, "waiting": _line(rest), "paused": None}
            record = self.get(key.caller, run_id)
            with suppress(Conflict):
                if record is None or record.ended:  # the head was read before the run ended, or rows were removed
                    self._rows.write(key.update({**dict.fromkeys(fields), "waiting": _line(rest)}, w=head.w))
                    continue
                claimed = replace(
                    record,
                    status="in_progress",
                    attempts=record.attempts + 1,
                    crashes=record.crashes + bool(head.run and head.holder),
                    due=fields["until"],
                )
                self._rows.write(claimed.write(w=record.w), key.update(fields, w=head.w))
                return Lease(self._rows, self._history, hold, claimed, head)
        if head.holder and head.free and not head.run:  # left by a process that died inside `session.turn()`
            with suppress(Conflict):
                self._rows.write(key.update({"holder": None, "until": None}, w=head.w))
            return self.claim(key, only)
        return head

    def decide(self, record: RunRecord, decisions: dict[str, dict[str, Any]]) -> RunRecord | None:
        """Store decisions and make a paused run claimable; `None` if it has changed since it was read."""
        decided = replace(record, status="queued", decisions=record.decisions | decisions, due=self._soon())
        wake = record.session.update({"paused": None, "until": None}, run=record.run_id, paused=1)
        return self._change(decided, wake)

    def ask_to_cancel(self, record: RunRecord) -> bool:
        """Flag the session's current run, if it is this one."""
        with suppress(Conflict):
            self._rows.write(record.session.update({"cancel": 1}, run=record.run_id))
            return True
        return False

    def withdraw(self, record: RunRecord, result: Any, announce: bool) -> RunRecord | None:
        """End a run that has never started; `None` if it has left the line meanwhile."""
        head = self.head(record.session)
        if record.run_id not in head.queue:
            return None
        line = {"waiting": _line([run_id for run_id in head.queue if run_id != record.run_id])}
        packed = self._rows.pack(record.pk, dumps(result), record.expires)
        due = self._soon() if announce else None
        ended = replace(record, status="cancelled", request=None, result=packed, unannounced=announce, due=due)
        if changed := self._change(ended, record.session.update(line, waiting=head.waiting)):
            self._rows.discard(record.pk, record.request)
        return changed

    def announced(self, record: RunRecord, due: int | None) -> None:
        self._change(replace(record, unannounced=False, due=due))

    def due(self) -> Iterator[RunRecord]:
        for listing in DUE_LISTINGS:
            for row in self._rows.table.listing(listing, f"{now_ms():013d}", 100):
                if record := self.get(*json.loads(row["label"])):
                    yield record

    def _new(self, record: RunRecord, request: Any, **changes: Any) -> RunRecord:
        expires = self._rows.expiry()
        packed = self._rows.pack(record.pk, dumps(request), expires)
        return replace(record, request=packed, expires=expires, due=self._soon(), **changes)

    def _create(self, record: RunRecord, head: Write) -> bool:
        try:
            self._rows.write(record.write(**ABSENT), head)
        except Conflict as conflict:
            if conflict.found is None:
                return False
            existing = RunRecord.of(conflict.found)
            if existing.request != record.request:
                self._rows.discard(record.pk, record.request)
            raise Duplicate(existing) from None
        return True

    def _change(self, record: RunRecord, *more: Write) -> RunRecord | None:
        with suppress(Conflict):
            return replace(record, w=self._rows.write(record.write(w=record.w), *more))
        return None

    def _hold(self, key: SessionKey) -> Hold:
        return Hold(self._rows, key, secrets.token_hex(8), self.lease_seconds)

    def _soon(self) -> int:
        return now_ms() + int(self.lease_seconds * 1000)


def _line(run_ids: list[str]) -> str | None:
    return dumps(run_ids) if run_ids else None
