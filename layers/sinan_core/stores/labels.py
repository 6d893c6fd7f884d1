"""A session's label: what a list shows of it. It is the one field of the head that the list's index holds."""

from __future__ import annotations

import json
import unicodedata
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from sinan_core.plain_json import dumps
from sinan_core.stores.rows import decoding
from sinan_core.types.runs import Status
from sinan_core.types.sessions import Message, Session, text_in

TITLE_CHARS = 80
"""Of a title that is made from a message."""
_IN_BOTH_FORMATS = ("session_id", "agent", "updated_at", "expires")


@dataclass(frozen=True)
class Label:
    session_id: str
    agent: str | None
    updated_at: float
    """Only format 1 reads this. The index's key has the time of the last turn, so a turn need not change the label."""
    expires: int | None
    title: str | None = None
    title_is: Literal["given", "provisional"] | None = None
    """It is provisional while its run is open, since the guardrails of a later agent may yet block the message."""
    metadata: dict[str, Any] | None = None
    status: Status | None = None

    @classmethod
    def from_field(cls, text: str) -> Self:
        with decoding("session"):
            return cls(**json.loads(text))

    def to_field(self) -> str:
        """Lists are read without a format check, so the keys of format 1 are always there."""
        return dumps({name: value for name, value in vars(self).items() if value or name in _IN_BOTH_FORMATS})

    def titled_after(self, message: Message | None, *, anew: bool, has_ended: bool) -> Self:
        """Unless it has a title. With `anew`, a title that was made from an earlier message gives way."""
        if self.title_is == "given" or (self.title and not self.title_is and not anew):
            return self
        title = _title_of(message or "")
        return replace(self, title=title, title_is="provisional" if title and not has_ended else None)

    def for_fork(self, session_id: str, agent: str | None, expires: int | None) -> Self:
        label = replace(self, session_id=session_id, agent=agent or self.agent, expires=expires, status=None)
        return replace(label, title=None, title_is=None) if self.title_is == "provisional" else label

    def has_in_title(self, words: list[str]) -> bool:
        """`words` come from `search_words`."""
        title = _folded(self.title or "")
        return all(word in title for word in words)

    def as_session(self, updated_at: float) -> Session:
        return Session(self.session_id, self.agent, updated_at, self.title, self.metadata, self.status)


def time_in(order_key: str) -> float:
    """When a session was last used, from its place in the list."""
    return int(order_key[:13]) / 1000


def search_words(text: str) -> list[str]:
    return _folded(text).split()


def _title_of(message: Message) -> str | None:
    names = [] if isinstance(message, str) else [part.get("name") for part in message if part["type"] == "file"]
    text = text_in(message).strip() or ", ".join(filter(None, names))
    text = " ".join(text[: TITLE_CHARS * 10].split())
    if len(text) > TITLE_CHARS:
        whole_words = text[:TITLE_CHARS].rpartition(" ")[0]
        text = (whole_words if len(whole_words) > TITLE_CHARS / 2 else text[: TITLE_CHARS - 1]) + "…"
    return text or None


def _folded(text: str) -> str:
    """Without case and accents, and the same however a keyboard has composed it."""
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return "".join(character for character in decomposed if not "\u0300" <= character <= "\u036f")
