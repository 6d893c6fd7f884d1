"""One call of a resumable tool. Its body runs from the top on every pass, while the journal replays its steps."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from sinan_core.errors import StepFailed, ToolError
from sinan_core.items import output_as_text
from sinan_core.plain_json import as_text, dumps, loads_stored, made_plain
from sinan_core.run_info import acting_as
from sinan_core.runtime.journal.entries import Begun, Result
from sinan_core.runtime.journal.history import cut_short
from sinan_core.runtime.journal.places import CallPlace, Place
from sinan_core.runtime.loop.parking import Parking
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.runtime.loop.tool_waits import ToolWaits
from sinan_core.runtime.tool_calls import ToolCall
from sinan_core.runtime.tool_results import MAX_RESULT_CHARS, ToolResult
from sinan_core.sdk.failures import log_fields
from sinan_core.sdk.tool_errors import message_for_model
from sinan_core.stores.rows import digest
from sinan_core.text import MAX_ID_CHARS, clean_text, is_an_id
from sinan_core.user_code import TOOL_THREADS, call_user_code

MAX_STEPS_AND_WAITS = 10_000

log = logging.getLogger("sinan")


class _CutOff(Exception):
    """A step that may not be repeated was begun by an earlier attempt, and has no result."""


class ResumableCall:
    """Gives each step and wait a place, by its name and by how often that name has been used before."""

    def __init__(self, scope: ConversationScope, place: CallPlace, call: ToolCall, begun: Begun) -> None:
        self._run = scope.run
        self._place = place
        self._call = call
        self._begun = begun
        self._waits = ToolWaits(scope)
        self._parking = Parking()
        self._uses: Counter[str] = Counter()
        self._tasks: dict[str, asyncio.Task[Any] | None] = {}
        self._places = 0
        self._result_chars = 0

    async def run(self) -> ToolResult:
        """Raises `Paused` if the tool has come to a wait."""
        try:
            with acting_as(replace(self._run.info(self._place), resumable=self)):
                return await self._parking.run(self._call.run())
        except _CutOff:
            return ToolResult(cut_short(self._run.journal, self._place, "One of its steps was cut off."), True)

    def step(self, name: str, work: Callable[[], Any], idempotent: bool) -> Coroutine[Any, Any, Any]:
        return self._parking.guarded(partial(self._step, self._next_place("step", name), name, work, idempotent))

    def ask(self, prompt: str, schema: Mapping[str, Any], timeout: float | None) -> Coroutine[Any, Any, Any]:
        schema = made_plain(loads_stored(as_text(schema)))
        place = self._next_place("question", prompt, schema)  # an answer must not pass for that of another question
        return self._parking.guarded(partial(self._waits.ask, place, clean_text(prompt), schema, _seconds(timeout)))

    def wait_for(self, signal: str, timeout: float | None) -> Coroutine[Any, Any, Any]:
        place = self._next_place("signal", signal)
        if not is_an_id(signal):
            raise ToolError(f"The name of a signal has 1 to {MAX_ID_CHARS} printable characters, and no slash.")
        return self._parking.guarded(partial(self._waits.wait_for, place, signal, _seconds(timeout)))

    def sleep(self, seconds: float, name: str) -> Coroutine[Any, Any, None]:
        return self._sleep(self._next_place("sleep", name), float(seconds), clean_text(name))

    async def _sleep(self, place: Place, seconds: float, name: str) -> None:
        sleep = await self._parking.guarded(partial(self._waits.begin_sleep, place, seconds, name))
        await self._waits.sleep_here_if_short(sleep)
        await self._parking.guarded(partial(self._waits.end_sleep, place, sleep))

    def _next_place(self, kind: str, name: str, *more: Any) -> Place:
        """Tasks come to their steps in another order on a replay, so two that shared a name would swap results."""
        if not isinstance(name, str) or not name.strip():
            raise ToolError(f"A {kind} needs {'a prompt' if kind == 'question' else 'a name'} that is text.")
        label, task = digest(kind, name, *more)[:16], asyncio.current_task()
        if self._tasks.setdefault(label, task) is not task:
            raise ToolError(f"Two tasks of this tool have the same {kind}, {name!r}. Make each one's its own.")
        self._places += 1
        if self._places > MAX_STEPS_AND_WAITS:
            raise ToolError(f"One call can have at most {MAX_STEPS_AND_WAITS:,} steps and waits.")
        self._uses[label] += 1
        return self._place.inner(f"{label}.{self._uses[label]}")

    async def _step(self, place: Place, name: str, work: Callable[[], Any], idempotent: bool) -> Any:
        result = await self._run.steps.step(place.result, partial(self._carry_out, place, name, work, idempotent))
        await self._run.journal.save()
        if result.unknown:
            raise _CutOff
        text = output_as_text(result.output)
        self._result_chars += len(text)
        if result.failed:
            raise StepFailed(*loads_stored(text))
        return loads_stored(text)[0]

    async def _carry_out(self, place: Place, name: str, work: Callable[[], Any], idempotent: bool) -> Result:
        """A value is recorded as `[value]`, and a failure as `[message, type]`."""
        run, clock, info = self._run, self._run.dependencies.clock, self._run.info(place)
        if run.steps.must_not_repeat(place, repeatable=idempotent):
            return Result(failed=True, unknown=True)
        begun = replace(self._begun, key=info.idempotency_key, started=clock.now(), repeatable=idempotent)
        async with run.steps.effect(place, replace(begun, resumable=False, step=clean_text(name))):
            try:
                with acting_as(info):
                    value = await call_user_code(work, threads=TOOL_THREADS)
                return Result(self._as_recorded(value), ended=clock.now())
            except Exception as error:
                log.warning("A step raised", extra={"tool": begun.tool, **log_fields(error)})
                failure = [message_for_model(error, self._call.tool.callee.module), type(error).__name__]
                return Result(dumps(failure), failed=True, ended=clock.now())

    def _as_recorded(self, value: Any) -> str:
        try:
            text = as_text([value])
        except Exception as error:
            raise ToolError("A step has taken effect, but what it returned cannot be written as JSON.") from error
        if self._result_chars + len(text) > MAX_RESULT_CHARS:
            raise ToolError(
                f"A step has taken effect, but its call's steps have returned over {MAX_RESULT_CHARS:,} characters."
            )
        return text


def _seconds(timeout: float | None) -> float | None:
    """What is no number must fail here, in the tool's own code."""
    return None if timeout is None else float(timeout)
