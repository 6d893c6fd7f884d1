"""The time that leases, deadlines, expiry and retries go by."""

from __future__ import annotations

import asyncio
import time


class Clock:
    """The real time. Tests put a subclass in its place, with which they can skip ahead."""

    def now(self) -> float:
        """Seconds since the epoch."""
        return time.time()

    def now_ms(self) -> int:
        return int(self.now() * 1000)

    def has_passed(self, moment: float | None) -> bool:
        """Whether this time, in epoch seconds, has come. `None` means never."""
        return moment is not None and moment <= self.now()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def pause_before_retry(self, seconds: float) -> None:
        """Hold up the calling thread."""
        time.sleep(seconds)


REAL_CLOCK = Clock()
