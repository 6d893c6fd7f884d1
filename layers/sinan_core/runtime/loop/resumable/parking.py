"""Stopping the body of a resumable tool at a wait, in a way that its own code cannot catch."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from sinan_core.errors import ToolError
from sinan_core.runtime.journal.waits import Paused, graver
from sinan_core.runtime.loop.resumable.order import ReplayOrder
from sinan_core.runtime.loop.resumable.tasks import TaskFamily

T = TypeVar("T")

GRACE_SECONDS = 5
"""How long a pause is put off for a task of the body that is busy outside any step."""
_TURNS_OF_THE_LOOP = 50
"""Enough for the end of a task to reach the one that awaits it."""
_UNWIND_SECONDS = 0.1

log = logging.getLogger("sinan")


class Parking:
    """Where the run must stop, the tool's `await` never returns. An exception would be lost in an `except Exception`.

    The body is cancelled once all of its tasks are at rest, so a wait in one does not cut off the work of another.
    """

    def __init__(self, order: ReplayOrder) -> None:
        self._order = order
        self._news = asyncio.Event()
        self._closed = asyncio.Event()
        self._tasks = TaskFamily(self._news.set)
        self._under_way = 0
        self._resting: dict[asyncio.Task[Any] | None, bool] = {}
        """For each task that is at rest, whether it is at a wait that must pause the run."""
        self._failure: Exception | None = None

    async def run(self, body: Coroutine[Any, Any, T]) -> T:
        """The body's result. Raises the reason to stop, if there is one."""
        task = self._tasks.start(body)
        try:
            await self._until_at_rest(task)
            if self._failure or not task.done():
                raise self._failure or Paused()
            return task.result()
        finally:
            self._closed.set()
            if task.cancel():
                await asyncio.wait([task], timeout=_UNWIND_SECONDS)
            task.add_done_callback(lambda _: task.cancelled() or task.exception())  # or asyncio reports it as lost

    @property
    def is_closed(self) -> bool:
        """Until then, whatever is cancelled is cancelled by the body itself."""
        return self._closed.is_set()

    def stop(self, reason: Exception) -> None:
        """Let no further step begin, and have `run` raise this."""
        self._failure = graver(self._failure, reason)
        self._news.set()

    async def guarded(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do the runtime's part of a step or wait. Only a `ToolError` reaches the tool. Any other error parks it."""
        if not (self._failure or self.is_closed):
            self._under_way += 1
            try:
                with self._tasks.left_out():
                    return await work()
            except ToolError:
                raise
            except Paused:
                pass
            except Exception as error:
                self.stop(error)
            finally:
                self._under_way -= 1
                self._news.set()
        await self.rest(self._closed.wait(), pauses=True)
        await asyncio.sleep(0)  # in case the body catches this and tries again
        raise asyncio.CancelledError

    async def rest(self, until: Awaitable[Any], *, pauses: bool = False) -> None:
        """Await something that is no reason to put a pause off."""
        task = asyncio.current_task()
        self._resting[task] = pauses
        self._news.set()
        try:
            await until
        finally:
            del self._resting[task]
            self._news.set()

    async def _until_at_rest(self, body: asyncio.Task[Any]) -> None:
        while True:
            await self._news.wait()
            self._news.clear()
            if self._under_way:
                continue
            if body.done() or self._failure:
                return
            if (self._order.holds_back or any(self._resting.values())) and await self._stays_quiet():
                if not self._order.holds_back:
                    return
                self._order.skip()
                self._news.set()

    async def _stays_quiet(self) -> bool:
        """A task that has started others is taken to be awaiting them."""
        for _ in range(_TURNS_OF_THE_LOOP):
            await asyncio.sleep(0)
            if self._news.is_set() or self._under_way:
                return False
        if self._tasks.without_children <= self._resting.keys():
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await self._news.wait()
        if self._news.is_set() or self._under_way:
            return False
        log.warning("A task of a resumable tool is busy outside a step, and starts again after the tool's wait")
        return True
