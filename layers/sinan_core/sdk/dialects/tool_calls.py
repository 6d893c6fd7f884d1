"""Putting the tool calls of a Chat Completions reply together, whatever its host does with ids and indexes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from sinan_core.items import Item
from sinan_core.plain_json import dumps


@dataclass
class _Call:
    index: Any
    id: str
    name: str
    pieces: list[str] = field(default_factory=list)
    extra_content: Any = None
    """Where Gemini puts the signature that it wants back."""
    follows: _Call | None = None
    """The call with this one's id and index, of which this may be only a repetition."""

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    @property
    def is_whole(self) -> bool:
        last = next((piece for piece in reversed(self.pieces) if piece.strip()), "")
        return last.rstrip().endswith("}") and _parsed(self.arguments) is not None

    @property
    def is_repetition(self) -> bool:
        if not self.follows or self.name != self.follows.name:
            return False
        return not self.arguments.strip() or _parsed(self.arguments) == _parsed(self.follows.arguments)


class ToolCalls:
    """`offered` has the names of the request's tools."""

    def __init__(self, offered: Collection[str]) -> None:
        self._offered = offered
        self._calls: list[_Call] = []
        self._by_index: dict[Any, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def add(self, delta: Item, index: Any) -> str:
        """Take a whole call or a piece of one, and return its part of the arguments."""
        function = delta.get("function") or {}
        call_id, name = str(delta.get("id") or ""), function.get("name") or ""
        arguments = function.get("arguments")
        piece = arguments if isinstance(arguments, str) else "" if arguments is None else dumps(arguments)
        call = self._call_for(index, call_id, name)
        if call.pieces == ["{}"] and piece.startswith("{"):  # some proxies open each call with empty arguments
            call.pieces.clear()
        call.pieces += filter(None, [piece])
        call.id, call.extra_content = call.id or call_id, delta.get("extra_content") or call.extra_content
        self._by_index[index] = self._by_id[call_id] = call
        return piece

    def whole(self) -> list[Item]:
        """A host may send a call once more at the end of its stream, and it must not run twice for that."""
        return [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **({"extra_content": call.extra_content} if isinstance(call.extra_content, dict) else {}),
            }
            for call in self._calls
            if not call.is_repetition
        ]

    def _call_for(self, index: Any, call_id: str, name: str) -> _Call:
        call = self._by_index.get(index) if index is not None else next(reversed(self._calls), None)
        if (known := self._by_id.get(call_id)) and call_id and (index is None or known.index == index):
            call = known
        if call is None or (name and call_id and call.id and call_id != call.id):
            return self._new(_Call(index, call_id, name))
        if not name or not call.name:
            call.name = call.name or name
        elif name == call.name:
            if call.is_whole and not (call_id and call.arguments == "{}"):
                return self._new(_Call(index, call_id, name, follows=call))
        elif call.pieces or call.name in self._offered:
            return self._new(_Call(index, call_id, name))
        else:
            call.name = name if name.startswith(call.name) else call.name + name
        return call

    def _new(self, call: _Call) -> _Call:
        self._calls.append(call)
        return call


def _parsed(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError:
        return None
