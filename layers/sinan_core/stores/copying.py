"""Making a new session from the first turns of another."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

from sinan_core.errors import StorageUnavailable
from sinan_core.items import Item, references_in
from sinan_core.stores.files.files import Files
from sinan_core.stores.gaps import Gaps
from sinan_core.stores.head import NOBODY, Head, HeadFields, SessionKey
from sinan_core.stores.history import History
from sinan_core.stores.hold import Hold, LeaseLost
from sinan_core.stores.rows import Rows
from sinan_core.stores.tables.table import Row
from sinan_core.stores.turn_rows import EndedTurn, TurnItems, copied_turn_write, file_ids_in, turn_write
from sinan_core.types.sessions import Session, Turn


class Copying:
    """The copies keep their numbers and their expiry.

    The new head comes first, with all numbers in a gap. So after a crash there is an empty session, which its owner
    can delete with whatever had been copied.
    """

    def __init__(self, rows: Rows, history: History, files: Files, lease_seconds: float) -> None:
        self._rows = rows
        self._history = history
        self._files = files
        self._lease_seconds = lease_seconds

    def copy(self, source: Head, agent: str | None, to: SessionKey, more: Sequence[Item]) -> Session:
        """Copy this head's turns. `agent` had the conversation after them, and the model also gets `more`."""
        rows, hold = self._rows, Hold(self._rows, to, self._lease_seconds)
        now, expires = rows.clock.now_ms(), rows.expiry()
        label = source.label_at(now).for_fork(to.session_id, agent or source.entry, expires)
        after_all = source.turns + 1
        opened: HeadFields = {
            **hold.fields,
            **to.first_in_list(now),
            "label": label.to_field(),
            "expires": expires,
            "floor": source.floor,
            "purged": source.floor,
            "turns": after_all,
            "gaps": Gaps().plus(range(source.floor + 1, after_all + 1)).to_field(),
        }
        rows.write(to.update(opened, w=None))
        done: HeadFields = {
            "holder": NOBODY,
            "until": None,
            "turns": after_all if more else source.turns or None,
            "gaps": source.gaps.to_field(),
            "epoch": secrets.token_hex(8),
            "entry": source.entry,
            "agent": agent,
            "plain": source.repairs.plain or None,
            "bare": source.repairs.bare or None,
        }
        unseen = EndedTurn(Turn(None, now / 1000, to.owner, None, "completed", None, None), more)
        try:
            self._copy_rows(source, hold)
            self._copy_files(source.key, Head(to, floor=source.floor), "", _file_ids(more), expires)
            last = [turn_write(rows, to, after_all, unseen, expires)] if more else []
            if not rows.try_write(to.update(done, holder=hold.token), *last):
                raise LeaseLost
        except LeaseLost:
            raise StorageUnavailable("A fork took so long that it lost its new session.") from None
        return label.as_session(now / 1000)

    def _copy_rows(self, source: Head, hold: Hold) -> None:
        found = self._history.between(source, 1, source.turns)
        has_returned_files = any(copy.info.tool for copy in self._files.in_session(source.key))
        copy_row = partial(self._copy_row, source.key, Head(hold.key, floor=source.floor), has_returned_files)
        with ThreadPoolExecutor(16) as pool:
            while batch := list(islice(found, 64)):
                hold.keep()
                list(pool.map(copy_row, batch))

    def _copy_row(self, source: SessionKey, to: Head, has_returned_files: bool, row: Row) -> None:
        """A turn's items can also name a file that a call has returned in a turn which it replaced."""
        in_items = _file_ids(TurnItems.from_row(self._rows, row).items) if has_returned_files else set()
        self._copy_files(source, to, row.get("run", ""), {*file_ids_in(self._rows, row), *in_items}, row.get("expires"))
        self._rows.write(copied_turn_write(self._rows, row, source, to.key))

    def _copy_files(self, source: SessionKey, to: Head, run_id: str, file_ids: set[str], expires: int | None) -> None:
        """The fork gets files of its own, so that deleting either session leaves the other whole."""
        for file_id in file_ids:
            held = self._files.find(source.owner, file_id, source)
            if copy := held and self._files.add_copy(to, run_id, held):
                self._files.keep([copy], expires)


def _file_ids(items: Iterable[Item]) -> set[str]:
    return {part["file_id"] for part in references_in(items)}
