"""What HTTP and the queue both check before they give a run what it waits for."""

from __future__ import annotations

from typing import Any

from sinan_core.errors import Refusal
from sinan_core.runtime.runs import answers
from sinan_core.runtime.runs.runtime import Runtime
from sinan_core.stores.record import RunRecord


def deployed(record: RunRecord) -> RunRecord:
    if record.local:
        raise Refusal("forbidden", "This run belongs to a program that uses the library, which must resume it.")
    return record


async def send_signal(runtime: Runtime, record: RunRecord, name: str, value: Any) -> RunRecord:
    """Store the signal, and call a worker for each run that can go on."""
    reached = await answers.signal(runtime, deployed(record), name, value)
    for each in reached:
        await runtime.wake_for(each)
    return reached[0]
