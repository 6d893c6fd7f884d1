"""`current_run()`: who a tool is working for, and the ways in which a resumable tool can wait."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from sinan_core.errors import ToolError
from sinan_core.types.files import File, FileInfo
from sinan_core.types.users import User

log = logging.getLogger("sinan")


class Resumable(Protocol):
    """What the runtime gives one call of a resumable tool. `RunInfo` describes the methods."""

    def step(self, name: str, work: Callable[[], Any], idempotent: bool) -> Coroutine[Any, Any, Any]: ...

    def ask(self, prompt: str, schema: Mapping[str, Any], timeout: float | None) -> Coroutine[Any, Any, Any]: ...

    def sleep(self, seconds: float, name: str) -> Coroutine[Any, Any, None]: ...

    def wait_for(self, signal: str, timeout: float | None) -> Coroutine[Any, Any, Any]: ...


class ConversationFiles(Protocol):
    """What the runtime gives a run. Both methods block."""

    def listed(self) -> list[FileInfo]: ...

    def read(self, file_id: str) -> File: ...


@dataclass(frozen=True)
class RunInfo:
    """`step`, `ask`, `sleep` and `wait_for` are for a `resumable` tool, whose body starts again after each wait."""

    caller: str
    """The verified credential. A request's `context` is only what the client says."""
    run_id: str
    session_id: str
    key: str = field(repr=False)
    """Read it as `idempotency_key`."""
    user: User | None = None
    """The end user whom the caller is or acts for. A back end that acts for itself has none."""
    resumable: Resumable | None = field(default=None, repr=False, compare=False)
    stored_files: ConversationFiles | None = field(default=None, repr=False, compare=False)
    on_key_used: Callable[[], None] | None = field(default=None, repr=False, compare=False)

    @property
    def idempotency_key(self) -> str:
        """Different for each tool call and each step, and the same each time that one is attempted."""
        if self.on_key_used:
            self.on_key_used()
        return self.key

    async def files(self) -> list[FileInfo]:
        """The conversation's attachments and what its tools have returned, oldest first."""
        return await asyncio.to_thread(self.files_sync)

    async def read_file(self, file_id: str) -> File:
        """Raises a `ToolError`, which the model may read, unless the file is one of this session's."""
        return await asyncio.to_thread(self.read_file_sync, file_id)

    def files_sync(self) -> list[FileInfo]:
        """As `files`, for a tool that is not `async`."""
        return self.stored_files.listed() if self.stored_files else []

    def read_file_sync(self, file_id: str) -> File:
        """As `read_file`, for a tool that is not `async`."""
        if self.stored_files is None:
            raise ToolError("This call is not part of a conversation, and so has no files.")
        return self.stored_files.read(file_id)

    def step(
        self, name: str, function: Callable[..., Any], /, *args: Any, idempotent: bool = False, **kwargs: Any
    ) -> Coroutine[Any, Any, Any]:
        """Call the function once, however often the tool starts again, and give its result as JSON data.

        If it raises, this raises `StepFailed`. If it is cut off, the tool's call ends with an unknown outcome, unless
        the step is `idempotent`, and so may be run again.
        """
        return self._may("step").step(name, partial(function, *args, **kwargs), idempotent)

    def ask(
        self, prompt: str, schema: Mapping[str, Any] | None = None, *, timeout: float | None = None
    ) -> Coroutine[Any, Any, Any]:
        """The answer of the run's owner, which fits the JSON Schema and is text by default. `None` after `timeout`."""
        return self._may("ask").ask(prompt, {"type": "string"} if schema is None else schema, timeout)

    def sleep(self, seconds: float, *, name: str = "sleep") -> Coroutine[Any, Any, None]:
        """Go on after this long. Only sleeps that run side by side need a `name` each."""
        return self._may("sleep").sleep(seconds, name)

    def wait_for(self, signal: str, timeout: float | None = None) -> Coroutine[Any, Any, Any]:
        """The value of the run's signal of this name, which may have come already. `None` after `timeout` seconds."""
        return self._may("wait_for").wait_for(signal, timeout)

    def _may(self, method: str) -> Resumable:
        """The methods are not `async`, so that this raises even where nothing awaits them."""
        if self.resumable is None:
            reason = (
                f"{method}() works only in the body of a tool that is marked `resumable`, and not inside a step: "
                "the body starts again after each wait, which would repeat whatever it did outside its steps."
            )
            log.error(reason)
            raise ToolError(f"{reason} What the tool had done before has taken effect, so do not call it again.")
        return self.resumable


_current: ContextVar[RunInfo] = ContextVar("sinan_run")


def current_run() -> RunInfo:
    """The run that the calling tool, guardrail or instruction builder is part of."""
    try:
        return _current.get()
    except LookupError:
        raise RuntimeError("current_run() works only inside a run that Sinan started.") from None


@contextmanager
def acting_as(info: RunInfo) -> Iterator[None]:
    token = _current.set(info)
    try:
        yield
    finally:
        _current.reset(token)
