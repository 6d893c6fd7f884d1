"""One call of a resumable tool: what `current_run()` gives its body."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from sinan_core.errors import ToolError
from sinan_core.plain_json import as_text, loads_stored, made_plain
from sinan_core.run_info import acting_as
from sinan_core.runtime.journal.effects import cut_short
from sinan_core.runtime.journal.entries import Begun, Entry, Result, Settled
from sinan_core.runtime.journal.places import CallPlace, Place
from sinan_core.runtime.loop.resumable.order import ReplayOrder
from sinan_core.runtime.loop.resumable.parking import Parking
from sinan_core.runtime.loop.resumable.steps import CutOff, ToolSteps
from sinan_core.runtime.loop.resumable.waits import ToolWaits
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.runtime.tool_calls import ToolCall
from sinan_core.runtime.tool_results import ToolResult
from sinan_core.stores.rows import digest
from sinan_core.text import MAX_ID_CHARS, clean_text, is_an_id

MAX_STEPS_AND_WAITS = 10_000


class ResumableCall:
    """Gives each step and wait a place, by its name and by how often that name has been used before."""

    def __init__(self, scope: ConversationScope, place: CallPlace, call: ToolCall, begun: Begun) -> None:
        self._run = scope.run
        self._journal = scope.run.journal
        self._place = place
        self._body = place.inner("body")
        self._call = call
        self._steps = ToolSteps(scope.run, begun, call.tool.callee.module)
        self._waits = ToolWaits(scope)
        inside = f"{self._body}#"
        ended = (key.place for key, entry in self._journal.items(Entry) if _has_reached_the_body(entry))
        self._order = ReplayOrder(each for each in ended if each.startswith(inside))
        self._parking = Parking(self._order)
        self._uses: Counter[str] = Counter()
        self._tasks: dict[str, asyncio.Task[Any] | None] = {}
        self._places = 0

    async def run(self) -> ToolResult:
        """Raises `Paused` if the tool has come to a wait."""
        try:
            with acting_as(replace(self._run.info(self._place), resumable=self)):
                outcome = await self._parking.run(self._call.start())
        except CutOff as reason:
            return ToolResult(cut_short(self._journal, self._place, str(reason)), True)
        return await self._call.result_of(outcome)

    def step(self, name: str, work: Callable[[], Any], idempotent: bool) -> Coroutine[Any, Any, Any]:
        place = self._next_place("step", name)
        return self._in_its_turn(place, partial(self._step, place, clean_text(name), work, idempotent))

    def ask(self, prompt: str, schema: Mapping[str, Any], timeout: float | None) -> Coroutine[Any, Any, Any]:
        schema = made_plain(loads_stored(as_text(schema)))
        place = self._next_place("question", prompt, schema)  # an answer must not pass for that of another question
        ask = partial(self._waits.ask, place, clean_text(prompt), schema, _seconds(timeout))
        return self._wait(place, partial(self._parking.guarded, ask))

    def ask_client(self, call_id: str, tool: str, arguments: Any) -> Coroutine[Any, Any, Any]:
        """The result that the client sends for this call of its own tool."""
        place = self._next_place("client call", tool)
        ask = partial(self._waits.ask_client, place, call_id, tool, arguments)
        return self._wait(place, partial(self._parking.guarded, ask))

    def wait_for(self, signal: str, timeout: float | None) -> Coroutine[Any, Any, Any]:
        place = self._next_place("signal", signal)
        if not is_an_id(signal):
            raise ToolError(f"The name of a signal has 1 to {MAX_ID_CHARS} printable characters, and no slash.")
        wait_for = partial(self._waits.wait_for, place, signal, _seconds(timeout))
        return self._wait(place, partial(self._parking.guarded, wait_for))

    def sleep(self, seconds: float, name: str) -> Coroutine[Any, Any, None]:
        place = self._next_place("sleep", name)
        return self._wait(place, partial(self._sleep, place, float(seconds), clean_text(name)))

    async def _step(self, place: Place, name: str, work: Callable[[], Any], idempotent: bool) -> Any:
        try:
            return await self._parking.guarded(partial(self._steps.take, place, name, work, idempotent))
        except asyncio.CancelledError:  # a replay would not cancel it at the same point, and so might do both things
            self._parking.stop(CutOff("One of its steps was cancelled before it had ended."))
            raise

    async def _sleep(self, place: Place, seconds: float, name: str) -> None:
        sleep = await self._parking.guarded(partial(self._waits.begin_sleep, place, seconds, name))
        await self._parking.rest(self._waits.sleep_here_if_short(sleep))
        await self._parking.guarded(partial(self._waits.end_sleep, place, sleep))

    async def _wait(self, place: Place, wait: Callable[[], Awaitable[Any]]) -> Any:
        try:
            value = await self._in_its_turn(place, wait)
        except asyncio.CancelledError:
            if not self._parking.is_closed and place.settled not in self._journal:
                self._journal.record(place.settled, Settled(abandoned=True))
            raise
        await self._parking.guarded(self._steps.let_recorded_ones_end)
        return value

    async def _in_its_turn(self, place: Place, work: Callable[[], Awaitable[Any]]) -> Any:
        if (turn := self._order.turn_of(str(place))) and not self._parking.is_closed:
            await self._parking.rest(turn.wait())
        try:
            return await work()
        finally:
            self._order.note_ended(str(place))

    def _next_place(self, kind: str, name: str, *more: Any) -> Place:
        """Two tasks that shared a name could swap results on a replay, if either awaits anything outside a step."""
        if not isinstance(name, str) or not name.strip():
            raise ToolError(f"A {kind} needs {'a prompt' if kind == 'question' else 'a name'} that is text.")
        label, task = digest(kind, name, *more)[:16], asyncio.current_task()
        former = self._tasks.get(label)
        if former and former is not task and not former.done():
            raise ToolError(f"Two tasks of this tool have the same {kind}, {name!r}. Make each one's its own.")
        self._tasks[label] = task
        self._places += 1
        if self._places > MAX_STEPS_AND_WAITS:
            raise ToolError(f"One call can have at most {MAX_STEPS_AND_WAITS:,} steps and waits.")
        self._uses[label] += 1
        return self._body.inner(f"{label}.{self._uses[label]}")


def _has_reached_the_body(entry: Entry) -> bool:
    return isinstance(entry, Result) or (isinstance(entry, Settled) and not entry.abandoned)


def _seconds(timeout: float | None) -> float | None:
    """What is no number must fail here, in the tool's own code."""
    return None if timeout is None else float(timeout)
