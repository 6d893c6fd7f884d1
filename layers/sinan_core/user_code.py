"""Calling the user's functions so that none can stop the process or starve another run."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

# A thread is started only when none is idle, and one that hangs cannot be taken back. So the pools are as large as
# Lambda's 1,024 threads allow, and are not the loop's own. Hung tools then leave guardrails and name look-ups alone.
TOOL_THREADS = ThreadPoolExecutor(700, "sinan-tool")
_OTHER_THREADS = ThreadPoolExecutor(200, "sinan-user")

_in_user_code = contextvars.ContextVar("sinan_in_user_code", default=False)


class Exited(Exception):
    """User code tried to end the process or its task, as `sys.exit` does. That fails its own call and no more."""


async def call_on_loop(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a function here, and await its result if need be. For callbacks that are expected to be quick."""
    token = _in_user_code.set(True)
    try:
        result = function(*args, **kwargs)
        return await result if inspect.isawaitable(result) else result
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        raise Exited("The code was cancelled by itself.") from error
    except (Exception, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        raise Exited(f"The code raised {type(error).__name__}.") from error
    finally:
        _in_user_code.reset(token)


async def call_user_code(function: Callable[..., Any], *args: Any, threads: ThreadPoolExecutor = _OTHER_THREADS) -> Any:
    """As `call_on_loop`, but a synchronous function gets a thread, since it may be slow."""
    if inspect.iscoroutinefunction(function):
        return await call_on_loop(function, *args)
    return await call_on_loop(_in_thread, partial(function, *args), threads)


def contain_exits(loop: asyncio.AbstractEventLoop) -> None:
    """Extend the protection to tasks that user code starts: asyncio stops its loop when any task raises SystemExit."""

    def create_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        if not _in_user_code.get():
            return asyncio.Task(coroutine, loop=loop, **options)
        task = asyncio.Task(_without_exit(coroutine), loop=loop, **options)
        task.add_done_callback(lambda _: coroutine.close())  # in case it was cancelled before it began
        return task

    loop.set_task_factory(create_task)


async def _without_exit(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        return await coroutine
    except SystemExit as error:
        raise Exited("The code raised SystemExit.") from error


async def _in_thread(function: Callable[[], Any], threads: ThreadPoolExecutor) -> Any:
    result = await asyncio.get_running_loop().run_in_executor(threads, contextvars.copy_context().run, _run, function)
    return await result if inspect.isawaitable(result) else result


def _run(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except (StopIteration, KeyboardInterrupt) as error:  # a future cannot carry the first, and no signal reaches here
        raise Exited(f"The code raised {type(error).__name__}.") from error
