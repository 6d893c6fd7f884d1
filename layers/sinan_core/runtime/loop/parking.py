"""Stopping the body of a resumable tool at a wait, in a way that its own code cannot catch."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from sinan_core.errors import ToolError
from sinan_core.runtime.journal.waits import Paused, graver

T = TypeVar("T")

_TURNS_OF_THE_LOOP = 50
"""Enough for the body's other tasks to get from one step or wait to their next."""
_UNWIND_SECONDS = 0.1


class Parking:
    """Where the run must stop, the tool's `await` never returns. An exception would be lost in an `except Exception`.

    The body is cancelled once no step is under way, so a wait beside a step does not cut that step off.
    """

    def __init__(self) -> None:
        self._reason: Exception | None = None
        self._under_way = 0
        self._news = asyncio.Event()
        self._closed = asyncio.Event()

    async def run(self, body: Coroutine[Any, Any, T]) -> T:
        """The body's result. Raises the reason to stop, if it has parked."""
        task = asyncio.create_task(body)
        task.add_done_callback(lambda _: self._news.set())
        try:
            await self._until_at_rest(task)
            has_left_its_waits = task.done() and isinstance(self._reason, Paused)
            if self._reason and not has_left_its_waits:
                raise self._reason
            return task.result()
        finally:
            self._closed.set()
            if task.cancel():
                await asyncio.wait([task], timeout=_UNWIND_SECONDS)
            task.add_done_callback(lambda _: task.cancelled() or task.exception())  # or asyncio reports it as lost

    async def guarded(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do the runtime's part of a step or wait. Only a `ToolError` reaches the tool. Any other error parks it."""
        may_go_on = self._reason is None or isinstance(self._reason, Paused)
        if may_go_on and not self._closed.is_set():
            self._under_way += 1
            try:
                return await work()
            except ToolError:
                raise
            except Exception as error:
                self._reason = graver(self._reason, error)
            finally:
                self._under_way -= 1
                self._news.set()
        await self._closed.wait()
        raise asyncio.CancelledError

    async def _until_at_rest(self, task: asyncio.Task[Any]) -> None:
        while True:
            await self._news.wait()
            self._news.clear()
            if self._under_way or not (task.done() or self._reason):
                continue
            for _ in range(0 if task.done() else _TURNS_OF_THE_LOOP):
                await asyncio.sleep(0)
            if not (self._under_way or self._news.is_set()):
                return
