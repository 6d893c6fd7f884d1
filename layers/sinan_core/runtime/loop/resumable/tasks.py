"""Knowing which tasks a tool's body has started. Python 3.11 cannot say, so the loop's task factory notes them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

_family: ContextVar[TaskFamily | None] = ContextVar("sinan_task_family", default=None)


class TaskFamily:
    """A task and all that descend from it, for as long as each one lives."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._parents: dict[asyncio.Task[Any], asyncio.Task[Any] | None] = {}

    def start(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        loop = asyncio.get_running_loop()
        if not isinstance(factory := loop.get_task_factory(), _NotingFactory):
            loop.set_task_factory(_NotingFactory(factory))
        with _joining(self):
            return asyncio.create_task(coroutine)

    def add(self, task: asyncio.Task[Any]) -> None:
        self._parents[task] = asyncio.current_task()
        task.add_done_callback(self._remove)

    @property
    def without_children(self) -> set[asyncio.Task[Any]]:
        return self._parents.keys() - self._parents.values()

    @staticmethod
    def left_out() -> AbstractContextManager[None]:
        """Tasks that start inside this are of no family."""
        return _joining(None)

    def _remove(self, task: asyncio.Task[Any]) -> None:
        del self._parents[task]
        self._on_end()


@dataclass(frozen=True)
class _NotingFactory:
    """Leaves the making of tasks to the factory that the loop had."""

    former: Any

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> asyncio.Task[Any]:
        task: asyncio.Task[Any]
        task = self.former(loop, coroutine, **options) if self.former else asyncio.Task(coroutine, loop=loop, **options)
        if family := _family.get():
            family.add(task)
        return task


@contextmanager
def _joining(family: TaskFamily | None) -> Iterator[None]:
    token = _family.set(family)
    try:
        yield
    finally:
        _family.reset(token)
