"""A clock for tests, which lets leases, deadlines and waits run out without anybody waiting for them."""

import asyncio
import threading
from contextlib import suppress

from sinan_core.clock import Clock


class SkippingClock(Clock):
    """Goes at the real pace, from `start` if that is given, and jumps ahead when it is told to."""

    def __init__(self, start: float | None = None) -> None:
        self._offset = 0.0 if start is None else start - super().now()
        self._lock = threading.Lock()
        self._sleepers: set[asyncio.Future[None]] = set()

    def now(self) -> float:
        return super().now() + self._offset

    def skip(self, seconds: float) -> None:
        """Move the time on, and wake whatever was sleeping until then. It may be called from any thread."""
        with self._lock:
            self._offset += seconds
            sleepers, self._sleepers = self._sleepers, set()
        for sleeper in sleepers:
            with suppress(RuntimeError):  # its loop has closed
                sleeper.get_loop().call_soon_threadsafe(sleeper.cancel)

    async def sleep(self, seconds: float) -> None:
        until = self.now() + seconds
        while True:
            skipped = asyncio.get_running_loop().create_future()
            with self._lock:
                self._sleepers.add(skipped)
            try:
                await asyncio.wait([skipped], timeout=max(until - self.now(), 0))
            finally:
                with self._lock:
                    self._sleepers.discard(skipped)
            if self.has_passed(until):
                return

    def pause_before_retry(self, seconds: float) -> None:
        """Nothing that is emulated needs time to recover."""
