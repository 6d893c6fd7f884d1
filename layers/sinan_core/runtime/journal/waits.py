"""The wait: the run stops with nothing running, until it is given an answer or a time has come."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from sinan_core.clock import Clock
from sinan_core.runtime.journal.entries import Settled, Sleep, Wait
from sinan_core.runtime.journal.journal import Journal
from sinan_core.runtime.journal.places import Key, results_around
from sinan_core.runtime.journal.steps import Suspended
from sinan_core.stores.answers import Answer

W = TypeVar("W", bound=Wait)


class Paused(Suspended):
    """Until an answer comes, or a wait lapses."""


def graver(first: Exception | None, second: Exception) -> Exception:
    """Of two reasons to stop. A failure counts for more than a hand-over, and a hand-over for more than a pause."""
    if first is None or (isinstance(first, Suspended) and not isinstance(second, Paused)):
        return second
    return first


class Waits:
    """`answers` are those that the run had been given when this pass through it began, by the id of their wait."""

    def __init__(self, journal: Journal, answers: Mapping[str, Answer], clock: Clock) -> None:
        self._journal = journal
        self.answers = answers
        self._clock = clock
        self._answers_read_at = clock.now()
        self._reached: set[Key[Any]] = set()

    def begin(self, key: Key[W], wait: W) -> W:
        """`wait` says what kind it is, what it asks and until when. The first one recorded under the key counts."""
        self._reached.add(key)
        if (recorded := self._journal.get(key)) is None:
            self._journal.record(key, recorded := replace(wait, since=self._clock.now()))
        return recorded

    def wait(self, key: Key[W], wait: W) -> Answer | None:
        """The answer, or `None` if the wait has lapsed. Until then it raises `Paused`, on each replay anew."""
        wait, settled_key = self.begin(key, wait), Key(Settled, key.place)
        if (settled := self._journal.get(settled_key)) and settled.lapsed:
            return None  # whatever has come since, for the run has gone on without it
        if settled and settled.abandoned:
            raise Paused
        if answer := self.answers.get(wait.id):
            return answer
        # An answer may have come in time, but after they were read. It takes another pass to know.
        if wait.until > (self._clock.now() if isinstance(wait, Sleep) else self._answers_read_at):
            raise Paused
        self._journal.record(settled_key, Settled(lapsed=True))
        return None

    def open(self, *, reached_only: bool) -> dict[Key[Any], Wait]:
        """Those that are still to end. A pass that has paused has reached all that matter."""
        journal, still_open = self._journal, {}
        for key, wait in journal.items(Wait):
            is_over = wait.id in self.answers or Key(Settled, key.place) in journal
            is_moot = is_over or any(result in journal for result in results_around(key))
            if not is_moot and (key in self._reached or not reached_only):
                still_open[key] = wait
        return still_open

    def blocked(self) -> set[str]:
        """The ids of those whose answers a guardrail has rejected."""
        verdicts = ((wait, self._journal.get(Key(Settled, key.place))) for key, wait in self._journal.items(Wait))
        return {wait.id for wait, settled in verdicts if settled and settled.blocked}
