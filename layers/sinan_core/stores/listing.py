"""An owner's list of sessions, and the changes that only the list shows: title, metadata and archiving."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sinan_core.errors import Refusal
from sinan_core.plain_json import dumps
from sinan_core.stores.head import SessionKey, listing_of
from sinan_core.stores.labels import Label, search_words, time_in
from sinan_core.stores.rows import LAST, Rows
from sinan_core.stores.tables.table import LISTING
from sinan_core.types.sessions import Session

MAX_TITLE_CHARS = 200
MAX_METADATA_BYTES = 4096
"""As JSON. The index stores it again at every turn."""
_SEARCHED_AT_ONCE = 5000


class Listing:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def page(
        self, owner: str, limit: int, cursor: str | None = None, archived: bool = False, words: str = ""
    ) -> tuple[list[Session], str | None]:
        """Sessions that have these words in their title, most recently used first, and the cursor of the next page."""
        most = max(_SEARCHED_AT_ONCE, limit) if words else limit
        rows = self._rows.table.listing(LISTING, listing_of(owner, archived=archived), cursor or LAST, most + 1)
        sought = search_words(words)
        found: list[Session] = []
        for looked_at, row in enumerate(rows):
            if looked_at == most or len(found) == limit:
                return found, cursor
            label, cursor = Label.from_field(row["label"]), row["isk"]
            if not self._rows.clock.has_passed(label.expires) and (not sought or label.has_in_title(sought)):
                found.append(label.as_session(time_in(row["isk"])))
        return found, None

    def describe(self, key: SessionKey, changes: Mapping[str, Any]) -> Session:
        """Set the `title`, the `metadata` or both, also during a run. `None` removes one."""
        changes = {name: changes[name] for name in ("title", "metadata") if name in changes}
        if "title" in changes:
            title = " ".join((changes["title"] or "").split())
            changes |= {"title": title or None, "title_is": "given" if title else None}
            if len(title) > MAX_TITLE_CHARS:
                raise Refusal("invalid_request", f"title: it may have at most {MAX_TITLE_CHARS} characters")
        if len(dumps(changes.get("metadata")).encode()) > MAX_METADATA_BYTES:
            raise Refusal("too_large", f"A session's metadata may have {MAX_METADATA_BYTES:,} bytes as JSON.")
        while True:
            head, now = key.find(self._rows), self._rows.clock.now_ms()
            label = replace(head.label_at(now), **changes)
            if self._rows.try_write(head.amend({"label": label.to_field()}, w=head.write_id)):
                return label.as_session(head.used_at or now / 1000)

    def archive(self, key: SessionKey) -> bool:
        """Move a session to the archived list, until its next turn. False if there is none."""
        while (head := key.read(self._rows)).used_at:
            if self._rows.try_write(head.amend({"ipk": listing_of(key.owner, archived=True)}, label=head.label)):
                return True
        return False
