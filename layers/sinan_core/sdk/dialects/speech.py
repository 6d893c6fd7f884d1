"""Telling a listener what a reply says while it is being written, whichever API carries it."""

from __future__ import annotations

from typing import Protocol

from sinan_core.sdk.dialects.thinking import Splitter
from sinan_core.sdk.usage import ModelCall
from sinan_core.text import clean_text


class Listener(Protocol):
    async def hear_text(self, delta: str, message: object) -> None:
        """`message` differs between the messages of one reply."""

    async def hear_thought_begin(self) -> None: ...

    async def hear_thought(self, delta: str) -> None: ...

    async def hear_thought_end(self, text: str) -> None: ...


class Speech:
    """Passes on whole characters only, takes thoughts out of their tags, and begins and ends each thought."""

    def __init__(self, call: ModelCall, listener: Listener | None, tags: tuple[str, ...]) -> None:
        self.call = call
        self.is_heard = listener is not None
        self._listener = listener
        self._tags = tags
        self._half = ""
        self._message: object = None
        self._splitter = Splitter(tags)
        self._part: object = None
        self._thought: list[str] = []

    async def say(self, delta: str, message: object = None) -> None:
        self.call.note_chunk(delta)
        if not self._listener:
            return
        if message != self._message:
            self._message, self._splitter = message, Splitter(self._tags)
        thought, answer = self._splitter.split(self._whole(delta))
        if thought:
            await self._send_thought(self._listener, thought, self._splitter)
        if answer:
            if self._thought:
                await self.end_thought()
            await self._listener.hear_text(answer, message)

    async def think(self, delta: str, part: object = None) -> None:
        """`part` differs between the thoughts of one reply."""
        self.call.note_chunk(delta)
        if self._listener and (text := self._whole(delta)):
            await self._send_thought(self._listener, text, part)

    async def end_thought(self) -> None:
        thought, self._thought = "".join(self._thought), []
        if self._listener and thought.strip():
            await self._listener.hear_thought_end(thought)

    async def _send_thought(self, listener: Listener, delta: str, part: object) -> None:
        if part != self._part:
            await self.end_thought()
            self._part = part
        has_begun = any(piece.strip() for piece in self._thought)  # a blank thought is none
        self._thought.append(delta)
        if has_begun:
            await listener.hear_thought(delta)
        elif delta.strip():
            await listener.hear_thought_begin()
            await listener.hear_thought("".join(self._thought))

    def _whole(self, delta: str) -> str:
        """Keeps back the first half of a character until the next delta has brought the second."""
        text, self._half = self._half + delta, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        return clean_text(text)
