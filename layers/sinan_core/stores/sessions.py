"""Reading and editing sessions from outside a run."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from sinan_core.errors import Refusal, SessionBusy
from sinan_core.items import Item, user_message
from sinan_core.plain_json import dumps
from sinan_core.stores.files.files import Files
from sinan_core.stores.head import NOBODY, Head, HeadFields, SessionKey
from sinan_core.stores.history import History
from sinan_core.stores.hold import Hold
from sinan_core.stores.purge import purge_turns
from sinan_core.stores.rows import Rows
from sinan_core.stores.tables.table import Write
from sinan_core.stores.turn_rows import (
    EndedTurn,
    TurnItems,
    harmless_in,
    number_of,
    payloads_in,
    said_in,
    turn_from_row,
    turn_write,
)
from sinan_core.types.sessions import Turn

MAX_ADD_CHARS = 32_000_000
_PAGE_ITEMS = 5000  # about as many as one read from DynamoDB brings
_PAGE_CHARS = 2_000_000
_KEEP_DELETED_HEAD_SECONDS = 86_400


class Sessions:
    """An edit is refused while a run has the session. `token` lets in the holder of a `hold`."""

    def __init__(self, rows: Rows, history: History, files: Files, lease_seconds: float) -> None:
        self._rows = rows
        self._history = history
        self._files = files
        self._lease_seconds = lease_seconds

    def items(self, key: SessionKey, limit: int | None = None) -> list[Item]:
        """The newest `limit` items, oldest first."""
        turns = (TurnItems.from_row(self._rows, row) for row in self._history.newest_first(key)[1])
        return list(islice((item for turn in turns for item in reversed(turn.items)), limit))[::-1]

    def page(self, key: SessionKey, cursor: int) -> tuple[Head, list[Item], int | None]:
        """The items of whole turns after `cursor`, oldest first, and the cursor of the next page if there is one."""
        head = key.find(self._rows)
        items: list[Item] = []
        chars = 0
        for row in self._history.between(head, cursor + 1, head.turns):
            turn = TurnItems.from_row(self._rows, row)
            if turn.items and (len(items) >= _PAGE_ITEMS or chars >= _PAGE_CHARS):
                return head, items, turn.number - 1
            items += turn.items
            chars += turn.chars
        return head, items, None

    def ended_turns(self, head: Head, numbers: range) -> dict[int, Turn]:
        """Those of these turns that have ended and are still kept, by number."""
        rows = self._history.between(head, numbers.start, numbers.stop - 1)
        return {number_of(row): turn_from_row(self._rows, head.key, row) for row in rows}

    def add(self, key: SessionKey, items: Sequence[Any], token: str | None = None) -> None:
        """Store items as a turn of their own, which no run made."""
        if sum(len(dumps(item)) + 1 for item in items) > MAX_ADD_CHARS:
            raise Refusal("too_large", f"One call can add at most {MAX_ADD_CHARS:,} characters of JSON.")
        while items:
            head, now, expires = self._editable(key, token), self._rows.clock.now_ms(), self._rows.expiry()
            turn = Turn(None, now / 1000, key.owner, None, "completed", *said_in(items))
            row = turn_write(self._rows, key, head.turns + 1, EndedTurn(turn, items), expires)
            fields = head.with_one_more_turn(expires) | head.listed(None, now, expires)
            fields["expires"] = None if head.waiting else expires
            if self._edit(head, fields, row):
                return
            self._rows.discard(key.pk, *payloads_in(dict(row.fields)))

    def pop(self, key: SessionKey, token: str | None = None) -> Item | None:
        """Remove the newest item, and return it."""
        while True:
            head = self._editable(key, token)
            turns = ((row, TurnItems.from_row(self._rows, row)) for row in self._history.newest_first(key)[1])
            if not (found := next(((row, stored) for row, stored in turns if stored.items), None)):
                return None
            row, stored = found
            *rest, last = stored.items
            turn = replace(turn_from_row(self._rows, key, row), response=said_in(rest)[1])
            if not rest or [last] == user_message(turn.message or ""):
                turn = replace(turn, message=None)
            ended = EndedTurn(turn, rest, harmless_in(self._rows, row))
            shorter = turn_write(self._rows, key, stored.number, ended, stored.expires)
            if self._edit(head, {"epoch": secrets.token_hex(8)}, shorter):
                self._rows.discard(key.pk, *payloads_in(row))
                return last

    def delete(self, key: SessionKey, token: str | None = None, seen: Head | None = None) -> bool:
        """Remove a session, its files and its runs' content. False if there is none.

        One write hides it all; the rows go afterwards, and calling again finishes an interrupted job. `seen` is the
        head from when the deletion was asked for. If another deletion has come since, what it left is a new session.
        """
        head = key.read(self._rows)
        floor_before = (seen or head).floor
        if not head.in_use and head.purged == head.floor:
            self._files.remove_strays(head)
            return False
        while head.in_use and head.floor == floor_before:
            self._check_editable(head, token)
            if head.detached:
                raise SessionBusy(f"Run {head.detached_runs[0]} is making a detached call. Cancel it first.")
            floor = head.turns + 1  # one more, for parts left by a turn that was never stored
            hidden: HeadFields = {"ipk": None, "isk": None, "label": None, "entry": None, "agent": None, "gaps": None}
            self._edit(head, {**hidden, "turns": floor, "floor": floor, "epoch": secrets.token_hex(8)})
            head = key.read(self._rows)
        self._history.forget(key)
        purge_turns(self._rows, key, head.floor)
        self._files.remove_session(key, head.floor)
        # The head stays for a while. Without it turns would be numbered anew, and a slow deletion could take one.
        done: HeadFields = {"purged": head.floor}
        if not (head.in_use or head.holder):
            done["expires"] = int(self._rows.clock.now()) + _KEEP_DELETED_HEAD_SECONDS
        if head.write_id:
            self._rows.try_write(head.amend(done, w=head.write_id))
        return True

    def hold(self, key: SessionKey) -> Hold:
        """Take the session's lease without a run."""
        hold = Hold(self._rows, key, self._lease_seconds)
        while not self._edit(self._editable(key, None), hold.fields):
            pass
        return hold

    def release(self, hold: Hold) -> None:
        free: HeadFields = {"holder": NOBODY, "until": None, "expires": self._rows.expiry()}
        self._rows.try_write(hold.key.update(free, holder=hold.token))

    def _editable(self, key: SessionKey, token: str | None) -> Head:
        head = key.read(self._rows)
        self._check_editable(head, token)
        return head

    def _check_editable(self, head: Head, token: str | None) -> None:
        is_ours = head.holder == token if token else head.is_free(self._rows.clock.now_ms())
        if head.run or not is_ours:
            raise SessionBusy

    def _edit(self, head: Head, changes: HeadFields, *first: Write) -> bool:
        """False if the head has changed since it was read."""
        return bool(self._rows.try_write(*first, head.key.update({"holder": head.holder, **changes}, w=head.write_id)))
