"""A new message, from a door to its session: what it must pass, and what happens if the session is busy."""

from __future__ import annotations

from sinan_core.runtime.request import Attempt, RunRequest
from sinan_core.runtime.runs.handles import RunHandle
from sinan_core.runtime.runs.runtime import Runtime
from sinan_core.types.sessions import OnBusy


async def begin(runtime: Runtime, request: RunRequest, attempt: Attempt, on_busy: OnBusy = "reject") -> RunHandle:
    """For a caller who waits for the answer."""
    return await runtime.start(request, attempt)
