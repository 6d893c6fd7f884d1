"""Telling readers what the model says: while it is writing, as far as the guardrails allow, and then the rest."""

from __future__ import annotations

from functools import cached_property

from sinan_core.items import arguments_of, citations_in, text_of, thoughts_in
from sinan_core.runtime.journal.entries import FirstToken, Response
from sinan_core.runtime.journal.history import shown_output
from sinan_core.runtime.journal.places import FIRST_TOKEN
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.types.events import (
    Cited,
    EventData,
    MessageOutput,
    ReasoningDelta,
    ReasoningPartAdded,
    ReasoningPartDone,
    TextDelta,
    ToolCalled,
)

_GROWTH_BETWEEN_CHECKS = 1 / 32
"""A growing text is judged whole each time, so the checks thin out to keep their total cost in step with its length."""


class LiveAnswer:
    """Listens to one request of the run's own conversation.

    `holdback` is 0 without output guardrails, and `None` if they must see everything first. Otherwise the text is
    judged as it grows, and what has passed is sent but for its last `holdback` characters. Any match that is not yet
    whole lies within those, so none is ever half sent.
    """

    def __init__(self, scope: ConversationScope, holdback: int | None) -> None:
        self._journal = scope.run.journal
        self._guardrails = scope.guardrails
        self._busy_ms = scope.run.busy_ms
        self._holdback = holdback
        self._thoughts_sent = 0
        self._held_thoughts: list[str] = []
        self._sent: list[str] = []
        self._sent_chars = 0
        self._message: object = None
        self._text = ""
        self._judged_chars = 0
        self._journal.retract_live()

    async def hear_text(self, delta: str, message: object) -> None:
        if self._holdback == 0:
            await self._send_text(delta)
        elif self._holdback and self._message in (None, message):  # each is judged alone, so only one can stream
            self._message = message
            self._text += delta
            await self._send_what_has_passed(len(self._text) - self._holdback)

    async def hear_thought_begin(self) -> None:
        if self._holdback == 0:
            await self._send(ReasoningPartAdded(self._first_thought + self._thoughts_sent))
            self._thoughts_sent += 1

    async def hear_thought(self, delta: str) -> None:
        if self._holdback == 0:
            await self._send(ReasoningDelta(delta, self._open_thought))

    async def hear_thought_end(self, text: str) -> None:
        if self._holdback == 0:
            await self._send(ReasoningPartDone(self._open_thought, text))
        else:
            self._held_thoughts.append(text)

    def finish(self, response: Response, handoffs: set[str]) -> None:
        """Send what has not been sent of the checked response, and its calls other than these handoffs."""
        output, journal = shown_output(response), self._journal
        sent = "".join(self._sent)
        if not "".join(text_of(item) for item in output if item["type"] == "message").startswith(sent):
            journal.retract_live()
            sent, self._thoughts_sent = "", 0
        journal.settle_live()
        for event in self._events_of_thoughts(thoughts_in(output)[self._thoughts_sent :]):
            journal.emit(event)
        for item in output:
            if item["type"] == "message" and (text := text_of(item)):
                if rest := text[len(sent) :]:
                    self._note_first_token()
                    journal.emit(TextDelta(rest))
                sent = sent[len(text) :]
                journal.emit(MessageOutput(text))
                for citation in dict.fromkeys(citations_in([item])):
                    journal.emit(Cited(citation))
            elif item["type"] == "function_call" and item["name"] not in handoffs:
                journal.emit(ToolCalled.of(item["call_id"], item["name"], arguments_of(item)))

    async def _send_what_has_passed(self, end: int) -> None:
        text = self._text
        if end <= self._sent_chars or len(text) < self._judged_chars * (1 + _GROWTH_BETWEEN_CHECKS):
            return
        self._judged_chars = len(text)
        # A trip only holds the text back. The start of a longer number may match where the whole of it does not.
        if not await self._guardrails.may_say(text, traced=False):
            return
        thoughts, self._held_thoughts = self._held_thoughts, []
        if thoughts and not self._sent and await self._guardrails.may_say("\n\n".join(thoughts)):
            for event in self._events_of_thoughts(thoughts):
                await self._send(event)
        await self._send_text(text[self._sent_chars : end])

    async def _send_text(self, delta: str) -> None:
        if delta:
            await self._send(TextDelta(delta))
            self._sent.append(delta)
            self._sent_chars += len(delta)

    async def _send(self, event: EventData) -> None:
        if not self._sent:
            await self._guardrails.admitted()
            self._note_first_token()
        self._journal.emit_live(event)

    def _events_of_thoughts(self, thoughts: list[str]) -> list[EventData]:
        events: list[EventData] = []
        for text in thoughts:
            index = self._first_thought + self._thoughts_sent
            events += [ReasoningPartAdded(index), ReasoningDelta(text, index), ReasoningPartDone(index, text)]
            self._thoughts_sent += 1
        return events

    @cached_property
    def _first_thought(self) -> int:
        """Thoughts are numbered through the whole run."""
        return len(self._journal.thoughts())

    @property
    def _open_thought(self) -> int:
        return self._first_thought + max(self._thoughts_sent - 1, 0)

    def _note_first_token(self) -> None:
        if FIRST_TOKEN not in self._journal:
            self._journal.record(FIRST_TOKEN, FirstToken(self._busy_ms()))
