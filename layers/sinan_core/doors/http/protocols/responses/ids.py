"""The ids of responses and their items. Each names its run, so nothing more is stored for this protocol."""

from __future__ import annotations

import re
from typing import NamedTuple

from sinan_core.stores.rows import digest

_ID = re.compile(r"(?:[a-z]+_)?(run_[0-9a-f]{32})(?:-([0-9]{1,6}))?(?:-[0-9a-f]{8})?")


class ResponseId(NamedTuple):
    """A response is the part of a run from one pause to the next that asks the client for something."""

    run_id: str
    pauses: int = 0
    """How many come before it."""

    @classmethod
    def of(cls, text: str | None) -> ResponseId | None:
        """The response that an id names or belongs to. That of a request belongs to the response that follows it."""
        match = _ID.fullmatch(text or "")
        return cls(match[1], int(match[2] or 0)) if match else None

    def __str__(self) -> str:
        return f"{self.run_id}-{self.pauses}" if self.pauses else self.run_id

    def item(self, kind: str, own_id: str) -> str:
        return f"{kind}_{self.run_id}-{self.pauses}-{digest(own_id)[:8]}"
