"""Reading and editing sessions from outside a run."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from sinan_core.refusals import NotFound, Refusal, SessionBusy
from sinan_core.stores.head import HEAD, Head, SessionKey, listing_of
from sinan_core.stores.history import History, Item, as_lines, turn_key
from sinan_core.stores.lease import Hold
from sinan_core.stores.record import RECORD, RunRecord, run_pk
from sinan_core.stores.rows import LAST, Rows, expired
from sinan_core.stores.tables.table import Conflict, Row, Write

MAX_ADD_CHARS = 32_000_000
_PAGE_ITEMS = 5000  # about as many as one read from DynamoDB brings
_PAGE_CHARS = 2_000_000


class Sessions:
    def __init__(self, rows: Rows, history: History, lease_seconds: float) -> None:
        self._rows = rows
        self._history = history
        self._lease_seconds = lease_seconds

    def items(self, key: SessionKey, limit: int | None = None) -> list[Item]:
        """The newest `limit` items, oldest first."""
        items = (item for turn in self._history.newest_first(key)[1] for item in reversed(turn.items))
        return list(islice(items, limit))[::-1]

    def page(self, key: SessionKey, cursor: int) -> tuple[Head, list[Item], int | None]:
        """Whole turns after `cursor`, oldest first, and the cursor of the next page if there is one."""
        head = key.read(self._rows)
        if not (head.label or head.run or head.waiting) or expired(head.expires):
            raise NotFound("session")
        items: list[Item] = []
        chars = 0
        for turn in self._history.oldest_first(key, head, cursor):
            if turn.items and (len(items) >= _PAGE_ITEMS or chars >= _PAGE_CHARS):
                return head, items, turn.number - 1
            items += turn.items
            chars += turn.chars
        return head, items, None

    def listing(
        self, caller: str, limit: int, cursor: str | None = None, archived: bool = False
    ) -> tuple[list[dict[str, Any]], str | None]:
        """A caller's sessions, most recently used first, and the cursor of the next page."""
        rows = list(
            islice(self._rows.table.listing(listing_of(caller, archived), cursor or LAST, limit + 1), limit + 1)
        )
        labels = [json.loads(row["label"]) for row in rows[:limit]]
        more = rows[limit - 1]["isk"] if len(rows) > limit else None
        return [label for label in labels if not expired(label.pop("expires"))], more

    def add(self, key: SessionKey, items: Sequence[Any], token: str | None = None) -> None:
        text = as_lines(items)
        if len(text) > MAX_ADD_CHARS:
            raise Refusal("too_large", f"One call can add at most {MAX_ADD_CHARS:,} characters of JSON.")
        while items:
            head, expires = self._editable(key, token), self._rows.expiry()
            after = head.after_turn(key, expires, listed=True, agent=head.agent)
            turn = self._history.write(key, after["turns"], text, expires, None)
            if self._edit(key, head, after, turn):
                return
            self._rows.discard(key.pk, turn.fields["data"])

    def pop(self, key: SessionKey, token: str | None = None) -> Item | None:
        while True:
            head = self._editable(key, token)
            turn = next((turn for turn in self._history.newest_first(key)[1] if turn.items), None)
            if turn is None:
                return None
            old = self._rows.get(key.pk, turn_key(turn.number)) or {}
            rest = self._history.write(key, turn.number, as_lines(turn.items[:-1]), turn.expires, old.get("run"))
            if self._edit(key, head, {"epoch": secrets.token_hex(8)}, rest):
                self._rows.discard(key.pk, old.get("data"))
                return turn.items[-1]

    def archive(self, key: SessionKey) -> bool:
        """Move a session to the archived list, until its next turn. False if there is none."""
        while (head := key.read(self._rows)).label:
            with suppress(Conflict):
                self._rows.write(key.update({"ipk": listing_of(key.caller, True)}, label=head.label))
                return True
        return False

    def delete(self, key: SessionKey, token: str | None = None) -> bool:
        """Remove a session and its runs' content. False if there is none.

        One write hides it all; the rows go afterwards, and calling again finishes an interrupted job.
        """
        while (head := self._editable(key, token)).w:
            floor = (head.turns or 0) + 1  # one more, for parts left by a turn that was never stored
            hidden = dict.fromkeys(("ipk", "isk", "label", "entry", "agent"))
            if written := self._edit(
                key, head, {**hidden, "turns": floor, "floor": floor, "epoch": secrets.token_hex(8)}
            ):
                self._history.forget(key)
                self._purge(key, floor)
                if not (head.holder or head.waiting):
                    with suppress(Conflict):
                        self._rows.write(Write("delete", key.pk, HEAD, expect={"w": written}))
                return True
        return False

    def hold(self, key: SessionKey) -> Hold:
        hold = Hold(self._rows, key, secrets.token_hex(8), self._lease_seconds)
        while not self._edit(key, self._editable(key, None), hold.fields):
            pass
        return hold

    def release(self, hold: Hold) -> None:
        with suppress(Conflict):
            free = {"holder": None, "until": None, "expires": self._rows.expiry()}
            self._rows.write(hold.key.update(free, holder=hold.token))

    def _editable(self, key: SessionKey, token: str | None) -> Head:
        head = key.read(self._rows)
        if head.run or (head.holder != token if token else not head.free):
            raise SessionBusy
        return head

    def _edit(self, key: SessionKey, head: Head, changes: dict[str, Any], *first: Write) -> str | None:
        with suppress(Conflict):
            return self._rows.write(*first, key.update(changes, w=head.w))
        return None

    def _purge(self, key: SessionKey, floor: int) -> None:
        def purge(row: Row) -> None:
            if "run" in row:
                self._purge_run(key.caller, row["run"])
            self._rows.write(Write("delete", key.pk, row["sk"]))

        with ThreadPoolExecutor(16) as pool:
            for prefix in ("", "part#"):
                rows = self._rows.scan(key.pk, prefix + turn_key(0), prefix + turn_key(floor) + LAST)
                while batch := list(islice(rows, 256)):
                    list(pool.map(purge, batch))

    def _purge_run(self, caller: str, run_id: str) -> None:
        pk = run_pk(caller, run_id)
        row = self._rows.get(pk, RECORD)
        record = row and RunRecord.of(row)
        if record:  # the id stays taken, so that a redelivered job is not run again
            gone: dict[str, Any] = dict.fromkeys(("request", "result", "due"))
            self._rows.write(replace(record, status="deleted", fingerprint="", decisions={}, **gone).write())
        for row in self._rows.scan(pk, "part#", f"step#{LAST}"):
            if row["sk"].startswith("step#") and record and record.crashes:
                # A stalled former holder must still find its step number taken when it wakes.
                self._rows.write(Write("put", pk, row["sk"], {"expires": int(time.time()) + 86_400}))
            elif row["sk"] != RECORD:
                self._rows.write(Write("delete", pk, row["sk"]))
