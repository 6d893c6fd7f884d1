"""Turning a run's events into parts."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from sinan_core.doors.http.protocols.parts import (
    Attached,
    AttemptBegan,
    Called,
    Closed,
    Grew,
    Opened,
    Part,
    Passage,
    Pause,
    Retracted,
    Returned,
    StepBegan,
)
from sinan_core.plain_json import as_text
from sinan_core.runtime.approvers import may_decide
from sinan_core.runtime.runs.viewer import Viewer
from sinan_core.types import events as e
from sinan_core.types.runs import PAUSED, Run

_NO_RESULT = "The run ended before this call had a result."


@dataclass(frozen=True)
class Background:
    """What the events do not say."""

    run_id: str
    structured_agents: Collection[str]
    """Their text is sent only once it is whole and valid."""
    client_tools: Collection[str]
    rejected: Collection[str]
    """The ids of approvals."""


class Narrator:
    """Takes one run's events from the start, a batch at a time, for the run's owner.

    What is said and taken back within one batch is left out, unless `verbatim` asks for all that a live reader got.
    """

    def __init__(self, viewer: Viewer, background: Background, *, verbatim: bool = False) -> None:
        self._viewer = viewer
        self._background = background
        self._verbatim = verbatim
        self._parts: list[Part] = []
        self._settled = 0
        """How many of the batch's parts no restart can take back."""
        self._at = e.FIRST
        self._is_structured = False
        self._is_answered = False
        """No step has followed the last message."""
        self._message_id: str | None = None
        """`None` between steps."""
        self._unsettled: list[Passage] = []
        self._open: dict[int | None, tuple[Passage, list[str]]] = {}
        """Thoughts by their index, and the text under `None`."""
        self._calls: dict[str, Called] = {}
        """Those that have no result yet."""
        self._held: set[str] = set()
        self._clients_arguments: dict[str, object] = {}
        self._denied: set[str | None] = set()

    def take(self, batch: Iterable[e.RunEvent]) -> list[Part]:
        events = [(at, data) for at, data in batch if at]
        for _, data in events:
            if isinstance(data, e.RunPaused):
                self._clients_arguments |= {each.id: each.arguments for each in data.run.client_calls}
        self._parts, self._settled = [], 0
        for at, data in events:
            if at.attempt > self._at.attempt:
                self._parts.append(AttemptBegan(at.attempt))
            self._at = at
            self._hear(data)
        return self._parts

    def pause(self, run: Run) -> Pause:
        viewer, approvals, others = self._viewer, [], []
        for approval in viewer.own_run(run).approvals:
            call = self._calls.get(approval.call_id or "")
            if not may_decide(viewer.standing_for(viewer.identity), approval.approvers):
                others.append(approval)
            else:
                approvals.append(approval if call and call.tool == approval.tool else replace(approval, call_id=None))
        return Pause(approvals, run.questions, run.client_calls, others, run.waits, run.usage)

    def _hear(self, data: e.EventData) -> None:
        match data:
            case e.TextDelta(delta) if not self._is_structured:
                self._say(None, delta)
            case e.ReasoningDelta(delta, index):
                self._say(index, delta)
            case e.ReasoningPartDone(index, text):
                self._say(index, "" if index in self._open else text)
                self._close(index)
            case e.MessageOutput():
                self._is_answered |= None in self._open
                self._settle()
            case e.Cited(citation):
                closed = (part for part in reversed(self._parts) if isinstance(part, Closed))
                if cited := next((part for part in closed if part.passage.kind == "text"), None):
                    cited.citations.append(citation)
            case e.Restart():
                self._retract()
            case e.AgentUpdated(agent):
                self._is_structured = agent in self._background.structured_agents
                self._end_step()
            case e.ToolCalled():
                self._call(data)
            case e.ToolReturned():
                self._return(data)
            case e.FileReturned(file):
                self._parts.append(Attached(file))
                self._settle()
            case e.RunStopped(run):
                self._stop(run)

    @property
    def _new_id(self) -> str:
        return f"{self._background.run_id}-{self._at}"

    def _say(self, key: int | None, delta: str) -> None:
        if not delta:
            return
        if key not in self._open:
            passage = Passage("text" if key is None else "reasoning", self._new_id)
            if self._message_id is None or not (self._unsettled or self._calls):
                self._begin_step(f"{passage.id}-calls")
            if key is None:
                self._message_id = passage.id
            self._open[key] = passage, []
            self._unsettled.append(passage)
            self._parts.append(Opened(passage))
        passage, pieces = self._open[key]
        pieces.append(delta)
        self._parts.append(Grew(passage, delta))

    def _close(self, key: int | None) -> None:
        if key in self._open:
            passage, pieces = self._open.pop(key)
            self._parts.append(Closed(passage, "".join(pieces)))

    def _settle(self) -> None:
        for key in list(self._open):
            self._close(key)
        self._unsettled, self._settled = [], len(self._parts)

    def _retract(self) -> None:
        if not (sent := self._unsettled):
            return
        if not self._verbatim:
            unsent = {part.passage for part in self._parts[self._settled :] if isinstance(part, Opened)}
            del self._parts[self._settled :]
            sent = [passage for passage in sent if passage not in unsent]
        if sent:
            self._parts.append(Retracted(sent))
        self._open, self._message_id = {}, None
        self._settle()

    def _begin_step(self, message_id: str) -> None:
        self._message_id = message_id
        self._parts.append(StepBegan())

    def _end_step(self) -> None:
        self._message_id, self._is_answered = None, False
        self._settle()

    def _call(self, event: e.ToolCalled) -> None:
        self._is_answered = False
        self._settle()
        message_id = self._message_id or self._new_id
        if self._message_id is None:
            self._begin_step(message_id)
        is_clients = event.id in self._clients_arguments or event.tool in self._background.client_tools
        arguments = self._clients_arguments.get(event.id, self._viewer.own_event(event).to_dict()["arguments"])
        self._calls[event.id] = call = Called(event.id, event.tool, arguments, message_id, is_clients)
        if is_clients:  # a guardrail may yet refuse it, and some clients run a call as soon as they see it
            self._held.add(event.id)
        else:
            self._parts.append(call)
        self._settle()

    def _return(self, event: e.ToolReturned) -> None:
        if event.id in self._calls:
            is_theirs = event.id in self._clients_arguments
            output = event.output if is_theirs else self._viewer.own_event(event).to_dict()["output"]
            self._end_call(event.id, output, event.status or "completed")
        self._end_step()

    def _end_call(self, call_id: str, output: str | None, status: e.CallStatus) -> None:
        call = self._calls.pop(call_id)
        if call_id in self._held:  # it never reached the client
            self._parts.append(call := replace(call, is_clients=False))
        self._parts.append(Returned(call, output, "denied" if call_id in self._denied else status))

    def _stop(self, run: Run) -> None:
        if run.status == "failed":
            self._retract()
        if run.success and not self._is_answered:
            self._end_step()
            self._say(None, as_text(run.response))
        self._settle()
        if run.status in PAUSED:
            self._note_pause(run)
        else:
            for call_id in list(self._calls):
                self._end_call(call_id, _NO_RESULT, "failed")
        self._settle()

    def _note_pause(self, run: Run) -> None:
        for each in run.client_calls:
            if each.id in self._held:
                self._held.remove(each.id)
                self._calls[each.id] = call = replace(self._calls[each.id], arguments=each.arguments)
                self._parts.append(call)
        self._parts.append(pause := self.pause(run))
        for approval in (*pause.approvals, *pause.others):
            called = self._calls.get(approval.call_id or "")
            if approval.id in self._background.rejected and called and called.tool == approval.tool:
                self._denied.add(called.id)
