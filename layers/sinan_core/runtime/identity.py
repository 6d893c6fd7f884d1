"""Who a tool is working for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import digest


@dataclass(frozen=True)
class RunInfo:
    caller: str
    """The verified identity. A request's `context` is only the client's claim."""
    run_id: str
    session_id: str
    idempotency_key: str
    """Different for each tool call, and the same each time that call is attempted."""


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


def run_info(record: RunRecord, place: str = "") -> RunInfo:
    """Who a run works for. `place` is that of a tool call, and makes the idempotency key its own."""
    key = digest(record.caller, record.run_id, record.created, place)
    return RunInfo(record.caller, record.run_id, record.session_id, key)
