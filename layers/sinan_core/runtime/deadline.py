"""When an invocation must have let go of its runs."""

from __future__ import annotations

import math
from dataclasses import dataclass

from sinan_core.clock import REAL_CLOCK, Clock


@dataclass(frozen=True)
class Deadline:
    """In epoch seconds. By default there is none."""

    last_start: float = math.inf
    """No step starts after this."""
    last_work: float = math.inf
    """A step that is still going is cut off here, leaving time to record that."""
    clock: Clock = REAL_CLOCK

    @classmethod
    def at(cls, killed_at: float, clock: Clock) -> Deadline:
        left = max(killed_at - clock.now(), 0)
        return cls(killed_at - min(60, left * 0.4), killed_at - min(5, left * 0.15), clock)

    @property
    def near(self) -> bool:
        return self.clock.has_passed(self.last_start)
