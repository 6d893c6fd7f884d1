"""Questions, sleeps, signals and calls in the client: the waits that a resumable tool asks for."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from sinan_core.errors import ToolError
from sinan_core.plain_json import dumps, texts_in
from sinan_core.runtime.failures import wait_expired
from sinan_core.runtime.journal.entries import ClientCallWait, QuestionWait, Settled, SignalWait, Sleep, Wait
from sinan_core.runtime.journal.places import Place
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.sdk.arguments import schema_fault
from sinan_core.stores.answers import signal_id

LONGEST_WAIT_SECONDS = 366 * 86_400
SHORT_SLEEP_SECONDS = 10
"""A sleep that has no more than this to go is not worth a pause."""


class ToolWaits:
    """Each method raises `Paused` until its wait has ended, and a `ToolError` for what the tool may handle."""

    def __init__(self, scope: ConversationScope) -> None:
        self._scope = scope
        self._run = scope.run
        self._journal = scope.run.journal
        self._clock = scope.run.dependencies.clock

    async def ask(self, place: Place, prompt: str, schema: Mapping[str, Any], timeout: float | None) -> Any:
        wait = self._journal.get(place.wait(QuestionWait))
        if wait is None:
            if fault := schema_fault(schema):
                raise ToolError(f"The schema of a question is not valid: {fault}")
            text = "\n".join([prompt, *texts_in([value for key, value in schema.items() if key != "type"])])
            if place.settled in self._journal or not await self._scope.guardrails.may_ask(text):
                self._journal.record(place.settled, Settled(blocked=True))
                raise ToolError("The question was not asked, because a guardrail forbids showing it.")
            until = self._run.until_a_person_answers() if timeout is None else self._after(timeout)
            wait = QuestionWait(f"question_{self._run.info(place).idempotency_key}", until, prompt, dict(schema))
        return await self._value(place, wait, may_lapse=timeout is not None)

    async def ask_client(self, place: Place, call_id: str, tool: str, arguments: Any) -> Any:
        wait, guardrails = self._journal.get(place.wait(ClientCallWait)), self._scope.guardrails
        if wait is None:
            if not (
                await guardrails.may_ask("\n".join(texts_in(arguments))) and await guardrails.may_show(dumps(arguments))
            ):
                raise ToolError("This call has not been run, because a guardrail forbids showing its arguments.")
            wait = ClientCallWait(call_id, self._run.until_a_person_answers(), tool, arguments)
        return await self._value(place, wait, may_lapse=False)

    async def wait_for(self, place: Place, name: str, timeout: float | None) -> Any:
        wait = self._journal.get(place.wait(SignalWait))
        if wait is None:
            until = self._run.latest_end(LONGEST_WAIT_SECONDS) if timeout is None else self._after(timeout)
            wait = SignalWait(signal_id(name), until, name)
        return await self._value(place, wait, may_lapse=timeout is not None)

    async def begin_sleep(self, place: Place, seconds: float, name: str) -> Sleep:
        key = place.wait(Sleep)
        return self._run.waits.begin(key, self._journal.get(key) or Sleep("", self._after(seconds), name))

    async def sleep_here_if_short(self, sleep: Sleep) -> None:
        is_in_time = sleep.until < self._run.attempt.deadline.last_start
        while is_in_time and 0 < (left := sleep.until - self._clock.now()) <= SHORT_SLEEP_SECONDS:
            await self._clock.sleep(left)

    async def end_sleep(self, place: Place, sleep: Sleep) -> None:
        self._run.waits.wait(place.wait(Sleep), sleep)

    async def _value(self, place: Place, wait: Wait, *, may_lapse: bool) -> Any:
        answer = self._run.waits.wait(place.wait(type(wait)), wait)
        if answer is None and may_lapse:
            return None
        if answer is None:
            raise wait_expired()
        if not await self._scope.may_hear(place, "\n".join(texts_in(answer.value)), is_vital=True):
            raise ToolError(f"The {answer.kind} has come, but a guardrail rejected it.")
        return copy.deepcopy(answer.value)

    def _after(self, seconds: float) -> float:
        until = self._clock.now() + seconds
        if not until <= self._run.latest_end(LONGEST_WAIT_SECONDS):  # also for NaN
            raise ToolError("A wait must end within a year, and before its run reaches the retention period.")
        return max(until, 0)
