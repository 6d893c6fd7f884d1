"""The wait: the run stops with nothing running, until it is given an answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from sinan_core.clock import Clock
from sinan_core.runtime.journal.entries import Wait
from sinan_core.runtime.journal.journal import Journal
from sinan_core.runtime.journal.places import Key
from sinan_core.runtime.journal.steps import Suspended
from sinan_core.stores.record import Answer

W = TypeVar("W", bound=Wait)


class Paused(Suspended):
    """Until an answer comes, or a wait lapses."""


class Waits:
    """`answers` are those that the run had been given when this pass through it began, by the id of their wait."""

    def __init__(self, journal: Journal, answers: Mapping[str, Answer], clock: Clock) -> None:
        self._journal = journal
        self.answers = answers
        self._clock = clock

    def wait(self, key: Key[W], wait: W) -> Answer | None:
        """The answer, or `None` if the wait has lapsed. Until then it raises `Paused`, on each replay anew.

        `wait` says what kind it is, what it asks and until when. The first one that was recorded under the key counts.
        """
        if (recorded := self._journal.get(key)) is None:
            self._journal.record(key, recorded := wait)
        if answer := self.answers.get(recorded.id):
            return answer
        if self._clock.has_passed(recorded.until):
            return None
        raise Paused
