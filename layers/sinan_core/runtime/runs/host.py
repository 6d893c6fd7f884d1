"""What the runtime asks of a deployment."""

from __future__ import annotations

from typing import Protocol

from sinan_core.runtime.runs.finalize import Outcome
from sinan_core.stores.head import SessionKey
from sinan_core.stores.record import RunRecord
from sinan_core.types.runs import Run


class Host(Protocol):
    """Wakes workers, publishes lifecycle events and records metrics. Library runs have none."""

    announces: bool
    """Whether there is anywhere to publish to."""

    async def wake(self, session: SessionKey) -> None:
        """Have a worker look at the session."""

    async def announce(self, record: RunRecord, run: Run) -> None:
        """Publish that a run has finished or paused."""

    async def report(self, outcome: Outcome) -> None:
        """Log and measure an attempt."""

    def report_skipped(self) -> None:
        """Count a run that the sweep could not look after."""
