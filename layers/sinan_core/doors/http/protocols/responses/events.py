"""A response's numbered events, and the items that they add up to."""

from __future__ import annotations

from typing import Any

from sinan_core.doors.http.exchange import sse
from sinan_core.doors.http.protocols.parts import Passage
from sinan_core.doors.http.protocols.responses.items import annotation, passage_part
from sinan_core.items import Item
from sinan_core.types.runs import Citation

_NUMBERS_FOR_AN_ATTEMPT = 1_000_000

_NAMES = {
    "text": ("content", "content_index", "content_part", "output_text"),
    "reasoning": ("summary", "summary_index", "reasoning_summary_part", "reasoning_summary_text"),
}
"""Of an item's list of parts, of the index in it, and of the events about a part and about its text."""


class Events:
    """Gathers the text of those that come after the number `after`, or of none."""

    def __init__(self, after: int | None) -> None:
        self.number = -1
        """That of the last event."""
        self._after = after
        self._text: list[str] = []
        self._items: list[Item] = []
        self._indexes: dict[Passage, int] = {}
        self._retracted: set[int] = set()

    @property
    def output(self) -> list[Item]:
        return [item for index, item in enumerate(self._items) if index not in self._retracted]

    def take(self) -> str:
        text, self._text = "".join(self._text), []
        return text

    def send(self, name: str, /, **fields: Any) -> None:
        self.number += 1
        if self._after is not None and self.number > self._after:
            event = {"type": f"response.{name}", "sequence_number": self.number, **fields}
            self._text.append(sse(event, event["type"]))

    def skip_to_attempt(self, count: int) -> None:
        """A process that died may have sent events that it never stored, so their numbers are not used again."""
        self.number = max(self.number, count * _NUMBERS_FOR_AN_ATTEMPT - 1)

    def add(self, item: Item) -> None:
        """One that is whole."""
        index = len(self._items)
        self._items.append(item)
        if item["type"] == "function_call":
            at = {"item_id": item["id"], "output_index": index}
            self.send("output_item.added", output_index=index, item={**item, "arguments": "", "status": "in_progress"})
            self.send("function_call_arguments.delta", **at, delta=item["arguments"])
            self.send("function_call_arguments.done", **at, name=item["name"], arguments=item["arguments"])
        else:
            self.send("output_item.added", output_index=index, item=item)
        self.send("output_item.done", output_index=index, item=item)

    def open(self, passage: Passage, item: Item) -> None:
        parts, _, part_event, _ = _NAMES[passage.kind]
        self._indexes[passage] = len(self._items)
        self._items.append(item)
        self.send("output_item.added", output_index=self._indexes[passage], item=item)
        item[parts].append(passage_part(passage))
        _, part, at = self._find(passage)
        self.send(f"{part_event}.added", **at, part=part)

    def grow(self, passage: Passage, delta: str) -> None:
        _, part, at = self._find(passage)
        part["text"] += delta
        self.send(f"{_NAMES[passage.kind][3]}.delta", **at, delta=delta, **_logprobs(passage))

    def close(self, passage: Passage, citations: list[Citation], status: str = "completed") -> None:
        (item, part, at), (_, _, part_event, text_event) = self._find(passage), _NAMES[passage.kind]
        for number, citation in enumerate(citations):
            part["annotations"].append(added := annotation(citation, part["text"]))
            self.send("output_text.annotation.added", **at, annotation_index=number, annotation=added)
        self.send(f"{text_event}.done", **at, text=part["text"], **_logprobs(passage))
        self.send(f"{part_event}.done", **at, part=part)
        item["status"] = status
        self.send("output_item.done", output_index=at["output_index"], item=item)

    def retract(self, passage: Passage) -> None:
        """Its item ends as incomplete and empty, and is no part of the response."""
        item, part, at = self._find(passage)
        self._retracted.add(at["output_index"])
        if item["status"] == "in_progress":
            part["text"] = ""
            self.close(passage, [], "incomplete")

    def _find(self, passage: Passage) -> tuple[Item, dict[str, Any], dict[str, Any]]:
        """Its item, its part, and the fields by which an event points to that."""
        index, (parts, index_name, _, _) = self._indexes[passage], _NAMES[passage.kind]
        item = self._items[index]
        return item, item[parts][0], {"item_id": item["id"], "output_index": index, index_name: 0}


def _logprobs(passage: Passage) -> dict[str, Any]:
    return {"logprobs": []} if passage.kind == "text" else {}
