"""The right to advance one run, and every write that it allows.

Two things stop a holder that has lost its lease. Changes of state are conditional on its token in the
session's head. Steps are numbered rows that can each be created once, and a successor's first act is to
take the next number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sinan_core.stores.head import Head, SessionKey
from sinan_core.stores.history import History, Item, Turn, as_lines
from sinan_core.stores.record import RunRecord, run_pk, step_key
from sinan_core.stores.rows import LAST, Rows, dumps, now_ms
from sinan_core.stores.spending import Spend, spend_write
from sinan_core.stores.tables.table import ABSENT, Conflict, Write


class LeaseLost(Exception):
    """Another process has taken over."""


@dataclass
class Step:
    """What one write adds to a run: journal entries and the events that go with them."""

    number: int
    attempt: int
    entries: dict[str, Any] = field(default_factory=dict)
    events: list[Sequence[Any]] = field(default_factory=list)
    spend: Spend | None = None


def read_steps(rows: Rows, record: RunRecord, start: int = 0) -> Iterator[Step]:
    for row in rows.scan(record.pk, step_key(start), f"step#{LAST}"):
        if "data" in row:
            yield Step(int(row["sk"].removeprefix("step#")), **rows.load(record.pk, row["data"]))


class Hold:
    """A session's lease."""

    def __init__(self, rows: Rows, key: SessionKey, token: str, seconds: float) -> None:
        self._rows = rows
        self.key = key
        self.token = token
        self.seconds = seconds
        self._renewed = now_ms()

    @property
    def fields(self) -> dict[str, Any]:
        return {"holder": self.token, "until": self._renewed + int(self.seconds * 1000), "expires": None}

    def keep(self) -> None:
        """Renew the lease if a third of it has gone."""
        if (now := now_ms()) - self._renewed >= self.seconds * 1000 / 3:
            self._write(self.key.update({"until": now + int(self.seconds * 1000)}, holder=self.token))
            self._renewed = now

    def poll(self) -> Head:
        head = self.key.read(self._rows)
        if head.holder != self.token:
            raise LeaseLost
        return head

    def _write(self, *writes: Write) -> str:
        try:
            return self._rows.write(*writes)
        except Conflict:
            raise LeaseLost from None


class Lease:
    def __init__(self, rows: Rows, history: History, hold: Hold, record: RunRecord, head: Head) -> None:
        self._rows = rows
        self._history = history
        self.hold = hold
        self.record = record
        self.head = head
        """As last seen; when the run was claimed, as it stood just before."""
        self.took_over = head.holder is not None
        self.was_paused = bool(head.paused)

    def request(self) -> Any:
        return self._rows.load(self.record.pk, self.record.request or b"")

    def history(self, chars: int, weigh: Callable[[Turn], int]) -> list[Turn]:
        self.head, turns = self._history.recent(self.hold.key, chars, weigh)
        return turns

    def steps(self) -> list[Step]:
        """What earlier attempts recorded. After a takeover, also shuts out the previous holder."""
        steps = list(read_steps(self._rows, self.record)) if self.record.attempts > 1 else []
        while self.took_over:
            fence = Step(steps[-1].number + 1 if steps else 0, self.record.attempts)
            self.hold.poll()
            try:
                self.append(fence)
            except LeaseLost:
                steps += read_steps(self._rows, self.record, fence.number)
            else:
                return [*steps, fence]
        return steps

    def append(self, step: Step) -> None:
        self.hold.keep()
        try:
            self._rows.write(*self._step_writes(step))
        except Conflict:
            raise LeaseLost from None

    def suspend(self, step: Step, result: Any, until: int, **changes: Any) -> None:
        """Let go of the session but keep the run's place in it, to be claimed again from `until`."""
        record = self._with_result(result, **changes)
        for approver in set(record.approvers) - set(self.record.approvers):
            pointer = {"owner": record.caller, "expires": record.expires}
            self._rows.write(Write("put", run_pk(approver, record.run_id), f"via#{record.pk}", pointer))
        head = {"holder": None, "until": until, "paused": None if record.running else 1}
        self._commit(record, step, lambda: [self.hold.key.update(head, holder=self.hold.token)])

    def finish(self, step: Step, result: Any, items: list[Item], agent: str, **changes: Any) -> None:
        """Store the result and the turn, and free the session, in one transaction."""
        request = self.record.request
        record = self._with_result(result, request=None, **changes)
        key, text, expires = self.hold.key, as_lines(items), self._rows.expiry()
        after: dict[str, Any] = {}

        def writes() -> list[Write]:
            after.update(self.head.after_turn(key, expires, listed=bool(items), agent=agent))
            after.update(dict.fromkeys(("run", "holder", "until", "paused", "cancel")))
            if items:
                after.update(entry=record.agent, agent=agent)
            # Expecting `waiting` means that no job can queue up unseen just as the session becomes free.
            return [
                key.update(after, holder=self.hold.token, waiting=self.head.waiting, turns=self.head.turns),
                self._history.write(key, after["turns"], text, expires, record.run_id),
            ]

        self._commit(record, step, writes)
        self._history.remember(key, after["epoch"], Turn.parse(after["turns"], text, expires))
        self._rows.discard(record.pk, request)

    def _with_result(self, result: Any, **changes: Any) -> RunRecord:
        packed = self._rows.pack(self.record.pk, dumps(result), self.record.expires)
        return replace(self.record, result=packed, **changes)

    def _commit(self, record: RunRecord, step: Step, more: Callable[[], list[Write]]) -> None:
        fixed = [*self._step_writes(step), record.write()]
        while True:
            try:
                self.record = replace(record, w=self._rows.write(*fixed, *more()))
                return
            except Conflict as conflict:
                if conflict.found:
                    raise LeaseLost from None
                self.head = self.hold.poll()

    def _step_writes(self, step: Step) -> list[Write]:
        record = self.record
        text = dumps({"attempt": step.attempt, "entries": step.entries, "events": step.events})
        row = {"data": self._rows.pack(record.pk, text, record.expires), "expires": record.expires}
        put = Write("put", record.pk, step_key(step.number), row, ABSENT)
        return [put, spend_write(record.caller, step.spend)] if step.spend else [put]
