"""Seeing one run through its pauses, for the person who owns it."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from sinan_core.cli.display import Display
from sinan_core.cli.prompts import Gone, ask_for_answer, ask_for_decision, gone_if_refused
from sinan_core.cli.terminal import YELLOW, local_time
from sinan_core.client import Approval, Client, Question, Run, Stream
from sinan_core.types.runs import ENDED, PAUSED
from sinan_core.types.users import REQUESTER, is_a_name

_UNATTENDED_SECONDS = 300
"""With nobody at a terminal, a wait is followed only if it ends by itself this soon."""
_LONGEST_POLL_SECONDS = 5
_GRACE_SECONDS = 10
"""How long a run that is not being followed may hold up the prompt after it has been given something."""


class Follower:
    """Shows each of a run's events once, asks what is the owner's to say, and tells them what else it waits for."""

    def __init__(self, client: Client, out: TextIO, run_id: str | None = None) -> None:
        self.run_id = run_id or ""
        self._client = client
        self._display = Display(out)
        self._last_event = ""
        self._gone: set[str] = set()
        self._told: set[str] = set()

    def follow(self, stream: Stream | None = None) -> Run:
        """Show the run until it ends, or until it is paused and there is no sense in waiting.

        Ctrl-C cancels it, unless it waits for time or for somebody else: then it goes on waiting.
        """
        while True:
            with self._cancelled_by_interrupt():
                run = self._show(stream or self._rejoin())
                try:
                    stream = self._ask(run)
                except EOFError:
                    break
            if not stream and (run.status in ENDED or not self._wait(run)):
                break
        self._display.ending(run)
        return run

    def check(self) -> Run:
        """Ask what is the owner's to say, and show the run if it has ended. It does not wait for anybody else."""
        run = self._client.get(self.run_id)
        with self._cancelled_by_interrupt(), suppress(EOFError, TimeoutError):
            while self._is_owners_turn(run):
                if stream := self._ask(run):
                    stream.close()  # a detached call's events end only after its session has had room for its turn
                run = self._client.wait(self.run_id, _GRACE_SECONDS)
        if run.status in ENDED:
            self._display.note(f"the outcome of run {self.run_id} has arrived", YELLOW)
            return self.follow()
        self._tell_waits(run)
        return run

    def _rejoin(self) -> Stream:
        return self._client.events(self.run_id, self._last_event)

    def _show(self, stream: Stream) -> Run:
        with stream:
            for event in stream:
                self.run_id = stream.run_id or self.run_id
                self._display.event(event)
            self._last_event = stream.last_event_id
            return stream.result()

    @contextmanager
    def _cancelled_by_interrupt(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            if self.run_id:
                self._display.ending(self._client.cancel(self.run_id))
            raise

    def _ask(self, run: Run) -> Stream | None:
        """Ask for one thing, and return what follows. `None` if nothing is the owner's to say."""
        for each in self._owners_part(run):
            try:
                with gone_if_refused(each.id):
                    return self._ask_for(each)
            except Gone as error:
                self._gone.add(each.id)
                self._display.note(f"skipped: {error}", YELLOW)
                return self._rejoin()
        return None

    def _ask_for(self, asked: Approval | Question) -> Stream | None:
        client = self._client
        if isinstance(asked, Question):
            return ask_for_answer(asked, lambda value: client.answer_streamed(self.run_id, {asked.id: value}))
        return ask_for_decision(asked, lambda decision: client.approve_streamed(self.run_id, [decision]))

    def _is_owners_turn(self, run: Run) -> bool:
        return any(self._owners_part(run))

    def _owners_part(self, run: Run) -> Iterator[Approval | Question]:
        if run.status in PAUSED:
            yield from (each for each in run.questions if each.id not in self._gone)
            yield from (each for each in run.approvals if each.id not in self._gone and self._may_decide(each))

    def _may_decide(self, approval: Approval) -> bool:
        """Neither a role nor being an operator counts for one's own run. Only the stack knows the caller's name."""
        if not approval.approvers or REQUESTER in approval.approvers:
            return True
        if not any(map(is_a_name, approval.approvers)):
            return False
        return any((each.run_id, each.id) == (self.run_id, approval.id) for each in self._client.approvals())

    def _wait(self, run: Run) -> bool:
        """Whether the run has moved on."""
        self._tell_waits(run)
        if not _is_worth_waiting(run):
            return False
        self._display.note("Ctrl-C stops following the run, and leaves it waiting")
        pause = 0.05
        try:
            while _is_worth_waiting(run):
                time.sleep(pause)
                if _standing(self._client.get(self.run_id)) != _standing(run):
                    return True
                pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
        except KeyboardInterrupt:
            self._display.ending(run)
            raise
        return False

    def _tell_waits(self, run: Run) -> None:
        for text in _waits(run):
            if text not in self._told:
                self._display.note(text, YELLOW)
        self._told = set(_waits(run))


def _is_worth_waiting(run: Run) -> bool:
    return sys.stdin.isatty() or any(abs(wait.until - time.time()) <= _UNATTENDED_SECONDS for wait in run.waits)


def _standing(run: Run) -> tuple[object, ...]:
    return run.status, run.waits, [each.id for each in run.approvals], [each.id for each in run.questions]


def _waits(run: Run) -> Iterator[str]:
    for approval in run.approvals:
        until = f", until {local_time(approval.expires_at)}" if approval.expires_at else ""
        who = " or ".join(approval.approvers) or REQUESTER
        yield f"the decision on {approval.tool} is for {who} to make{until} ({approval.id})"
    for wait in run.waits:
        if wait.kind == "sleep":
            yield f"sleeping until {local_time(wait.until)}{f' ({wait.name})' if wait.name != 'sleep' else ''}"
        else:
            yield f"waiting for the signal {wait.name} to run {run.run_id}, until {local_time(wait.until)}"
