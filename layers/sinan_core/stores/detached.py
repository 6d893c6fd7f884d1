"""The run of a detached call. It waits apart, in a line of its own, and joins its session's once the call has ended.

The session's head lists such runs, so that deleting the session finds them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

from sinan_core.stores.answers import Answer, answers_payload
from sinan_core.stores.head import HEAD, Head, HeadFields, line_field
from sinan_core.stores.history import History
from sinan_core.stores.hold import Hold, LeaseLost
from sinan_core.stores.journal_rows import JournalWrite
from sinan_core.stores.lease import Lease, Stop
from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import Rows
from sinan_core.stores.tables.table import Conflict, Write
from sinan_core.stores.turn_rows import EndedTurn, turn_write

MAX_DETACHED = 100
"""For one session at a time."""
_MOVED = Answer(None, kind="moved")


class AskedToCancel(Exception):
    """The run was about to leave its own line, which would have lost the request to cancel it."""


class Detaching:
    def __init__(self, rows: Rows, history: History, lease_seconds: float) -> None:
        self._rows = rows
        self._history = history
        self._lease_seconds = lease_seconds

    def start(
        self, origin: Lease, record: RunRecord, request: Any, first: JournalWrite, wait_ids: set[str]
    ) -> Lease | None:
        """Create the run that takes a call over from `origin`, and hold it. `None` if the session has too many.

        It gets the signals that have come so far, and the answers to its waits. The same transaction names it in the
        origin's record, from where later signals are passed on, so that none falls between the two.
        """
        rows, hold = self._rows, Hold(self._rows, replace(record, apart=True).line, self._lease_seconds)
        record = replace(record.accepted(rows, request, hold.until), status="in_progress", attempts=1, apart=True)
        journal = first.as_row(rows, record)
        take = hold.key.update({**hold.fields, "run": record.run_id}, w=None)
        while len((head := origin.hold.poll()).detached_runs) < MAX_DETACHED:
            before = origin.record.read_again(rows)
            if before is None or record.run_id in before.detached:
                raise LeaseLost
            given = before.load_answers(rows)
            answers = {id_: replace(each, is_inherited=True) for id_, each in given.items() if each.kind == "signal"}
            answers |= {id_: given[id_] for id_ in wait_ids & given.keys()}
            after = replace(before, detached=(*before.detached, record.run_id))
            if before.result:  # it has stopped before, and may have shown these waits as its own
                after = replace(after, answers=answers_payload(dict.fromkeys(wait_ids, _MOVED) | given))
            _, names_it = after.prepare_write(rows)
            listed: HeadFields = {"detached": line_field([*head.detached_runs, record.run_id])}
            lists_it = head.key.update(listed, holder=origin.hold.token, detached=head.detached)
            try:
                created = replace(record, writes=1, answers=answers_payload(answers))
                created = created.save(rows, journal, take, lists_it, *names_it)
            except Conflict as conflict:
                if conflict.found:
                    raise LeaseLost from None
            else:
                return DetachedLease(rows, self._history, hold, created, Head(hold.key))
        rows.discard(record.pk, record.request, journal.fields["data"])
        return None


class DetachedLease(Lease):
    """The lease on a run that is apart. Its own line ends with the write by which it leaves."""

    _session: Head | None = None

    def rejoin(self, stop: Stop) -> None:
        """Queue up in the session, for the turn that reports the call's outcome."""
        rows, superseded = self._rows, self.record.result
        row = stop.last_write.as_row(rows, self.record)
        result = rows.store(self.record.pk, stop.run.to_dict(), self.record.expires)

        def changes(session: Head) -> tuple[RunRecord, list[Write]]:
            if self.head.cancel:
                raise AskedToCancel
            own = {id_: each for id_, each in self.record.load_answers(rows).items() if not each.is_inherited}
            record = replace(self.record, result=result, answers=answers_payload(own), due=self._soon())
            record = replace(record, writes=stop.last_write.number + 1)
            fields = session.without(record.run_id) | self._listed(session)
            fields |= {"waiting": line_field([*session.queue, record.run_id]), "expires": None}
            return record, [row, session.amend_line(fields)]

        self._leave(stop, changes)
        rows.discard(self.record.pk, superseded)

    def finish(self, stop: Stop, ended: EndedTurn, more: HeadFields) -> None:
        """The call was cancelled or has failed. Its turn is added at once, whoever has the session."""
        rows, expires, before = self._rows, self._rows.expiry(), self.record
        ending = stop.last_write.pack(rows, before)

        def changes(session: Head) -> tuple[RunRecord, list[Write]]:
            fields = session.with_turn_from_outside(before.run_id, expires) | self._listed(session)
            stored = turn_write(rows, session.key, session.turns + 1, ended, expires)
            return self._ended(stop, ending, session.turns + 1), [session.amend_line(fields), stored]

        self._leave(stop, changes)
        rows.discard(before.pk, before.request, before.result, before.answers)

    def _leave(self, stop: Stop, changes: Callable[[Head], tuple[RunRecord, list[Write]]]) -> None:
        def with_own_line_removed() -> tuple[RunRecord, list[Write]]:
            self._session = self._session or self.record.session.read(self._rows)
            record, writes = changes(self._session)
            as_last_seen = {"holder": self.hold.token, "cancel": 1 if self.head.cancel else None}
            removal = Write("delete", self.hold.key.pk, HEAD, expect=as_last_seen)
            return replace(record, apart=False), [*writes, removal]

        self._commit(stop, with_own_line_removed)

    def _listed(self, session: Head) -> HeadFields:
        return session.listed(self.record.agent, self._rows.clock.now_ms(), self._rows.expiry())

    def _read_heads_again(self) -> None:
        super()._read_heads_again()
        self._session = self._session and self.record.session.read(self._rows)

    def _what_others_change(self) -> tuple[Any, ...]:
        return self.record.write_id, self.head.cancel, self._session and self._session.write_id

    def _head_write(
        self, stop: Stop, fields: HeadFields, expires: int | None, /, **expect: Unpack[HeadFields]
    ) -> Write:
        """Its own line is in no list, and so has no label."""
        return self.hold.key.update(fields, holder=self.hold.token)
