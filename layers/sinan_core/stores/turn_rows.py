"""The row of a turn that has ended: who said what and when, and the items that the model sees of it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sinan_core.items import BULKY_CHARS, Item, abridged, longest_message, text_of
from sinan_core.plain_json import dumps, loads_stored
from sinan_core.stores.head import SessionKey
from sinan_core.stores.rows import Rows
from sinan_core.stores.tables.table import Row, Write
from sinan_core.types.runs import Feedback
from sinan_core.types.sessions import Turn

LARGE_CHARS = 100_000
"""A turn longer than this is also stored abridged, so that its words can be read without its bulk."""

TURN_PREFIX = "turn#"

_PAYLOADS = ("data", "brief", "said", "about")
_ABOUT = ("error_kind", "files", "citations", "message_id", "origin")
"""The fields of a turn that few turns have, which are stored together."""


def turn_key(number: int) -> str:
    return f"{TURN_PREFIX}{number:010d}"


def number_of(row: Row) -> int:
    return int(row["sk"].removeprefix(TURN_PREFIX))


@dataclass(frozen=True)
class TurnItems:
    """A turn's items, with each one's length as JSON. Runs share them through the cache: do not change them."""

    number: int
    items: list[Item]
    sizes: list[int]
    chars: int
    """The length of the whole turn, also if this is its abridged form."""
    expires: int | None = None

    @classmethod
    def of(cls, items: Sequence[Any], number: int = 0, expires: int | None = None) -> TurnItems:
        return cls.parse(_as_lines(items), number, expires)

    @classmethod
    def parse(cls, text: str, number: int, expires: int | None) -> TurnItems:
        lines = text.split("\n") if text else []
        return cls(number, loads_stored(f"[{','.join(lines)}]"), list(map(len, lines)), len(text), expires)

    @classmethod
    def from_row(cls, rows: Rows, row: Row, *, whole: bool = True) -> TurnItems:
        """Without `whole`, a large turn comes abridged."""
        text = rows.unpack(row["pk"], row["data" if whole or "brief" not in row else "brief"])
        turn = cls.parse(text, number_of(row), row.get("expires"))
        turn = replace(turn, chars=row["chars"]) if "chars" in row else turn
        return turn if whole else turn.abridged_if_large()

    def abridged_if_large(self) -> TurnItems:
        return self._abridged if self.chars > LARGE_CHARS else self

    def least_chars(self, window_chars: int) -> int:
        """How little of a history window of that size the turn can be made to take."""
        sizes, longest = self._least_sizes, longest_message(window_chars)
        return sum(sizes) if self.chars <= longest else sum(min(size, longest) for size in sizes)

    @cached_property
    def _least_sizes(self) -> list[int]:
        return self._abridged.sizes if max(self.sizes, default=0) > BULKY_CHARS else self.sizes

    @property
    def _abridged(self) -> TurnItems:
        brief = TurnItems.of(_abridged_items(self.items, self.sizes), self.number, self.expires)
        return replace(brief, chars=self.chars)


@dataclass(frozen=True)
class EndedTurn:
    turn: Turn
    items: Sequence[Any]
    """What it leaves in the model's history."""
    harmless: Sequence[str] = ()
    """The tools whose calls in it have changed nothing, and so can be forgotten if the turn is replaced."""


def turn_write(rows: Rows, key: SessionKey, number: int, ended: EndedTurn, expires: int | None) -> Write:
    """The row for a turn. Its message and response are stored only if the items do not already hold them."""
    turn, items = ended.turn, ended.items
    sk = turn_key(number)
    lines = [dumps(item) for item in items]
    sizes = list(map(len, lines))
    fields = {
        "run": turn.run_id,
        "at": turn.created_at and round(turn.created_at * 1000),
        "ended": turn.ended_at and round(turn.ended_at * 1000),
        "from": turn.copied_from,
        "feedback": feedback_field(turn.feedback),
        "user": None if turn.user == key.owner else turn.user,
        "agent": turn.agent,
        "status": turn.status,
        "data": rows.pack(key.pk, "\n".join(lines), expires, sk),
        "expires": expires,
    }
    if sum(sizes) > LARGE_CHARS:
        brief = _as_lines(_abridged_items(items, sizes))
        if len(brief) < sum(sizes) / 2:
            fields |= {"brief": rows.pack(key.pk, brief, expires, sk), "chars": sum(sizes) + len(sizes) - 1}
    if (turn.message, turn.response) != said_in(items):
        fields["said"] = rows.pack(key.pk, dumps([turn.message, turn.response]), expires, sk)
    about = {name: value for name, value in turn.to_dict().items() if name in _ABOUT}
    if about := about | ({"harmless": list(ended.harmless)} if ended.harmless else {}):
        fields["about"] = rows.pack(key.pk, dumps(about), expires, sk)
    return Write("put", key.pk, sk, fields)


def copied_turn_write(rows: Rows, row: Row, source: SessionKey, to: SessionKey) -> Write:
    """The same turn for a fork. Its run, and so its feedback, stay with the session that it was made in."""
    fields = {name: value for name, value in row.items() if name not in ("pk", "sk", "w", "feedback")}
    for name in _PAYLOADS & row.keys():
        fields[name] = rows.fit(to.pk, rows.joined(source.pk, row[name]), row.get("expires"), row["sk"])
    return Write("put", to.pk, row["sk"], {"from": source.session_id, **fields})


def feedback_field(feedback: Feedback | None) -> str | None:
    return dumps(feedback.to_dict()) if feedback else None


def turn_from_row(rows: Rows, key: SessionKey, row: Row) -> Turn:
    """Format 1 has only the run's id and the items, so its turns come without a time or an agent, and completed."""
    if "said" in row:
        message, response = rows.load(key.pk, row["said"])
    else:
        message, response = said_in(TurnItems.from_row(rows, row, whole=False).items)
    fields = {
        **_about(rows, row),
        "run_id": row.get("run"),
        "created_at": row["at"] / 1000 if "at" in row else None,
        "ended_at": row["ended"] / 1000 if "ended" in row else None,
        "user": row.get("user", key.owner),
        "agent": row.get("agent"),
        "status": row.get("status", "completed"),
        "message": message,
        "response": response,
        "feedback": json.loads(row.get("feedback", "null")),
        "copied_from": row.get("from"),
    }
    return Turn.parse(fields)


def harmless_in(rows: Rows, row: Row) -> list[str]:
    """None are known for format 1, or for items that a program has added."""
    return list(_about(rows, row).get("harmless", ()))


def file_ids_in(rows: Rows, row: Row) -> list[str]:
    return [file["file_id"] for file in _about(rows, row).get("files", ())]


def payloads_in(row: Row) -> list[Any]:
    return [row.get(name) for name in _PAYLOADS]


def said_in(items: Sequence[Any]) -> tuple[str | None, str | None]:
    """The user's message that the items begin with, and the answer that they end in."""
    message = text_of(items[0]) if items and items[0].get("role") == "user" else None
    response = text_of(items[-1]) if items and items[-1].get("role") == "assistant" else None
    return message, response


def _about(rows: Rows, row: Row) -> dict[str, Any]:
    return rows.load(row["pk"], row["about"]) if "about" in row else {}


def _abridged_items(items: Sequence[Item], sizes: Sequence[int]) -> list[Item]:
    return [abridged(item) if size > BULKY_CHARS else item for item, size in zip(items, sizes, strict=True)]


def _as_lines(items: Sequence[Any]) -> str:
    return "\n".join(map(dumps, items))
