"""A run's events on a terminal: the answer on standard output, everything else on standard error."""

import json
from typing import Any, TextIO

from sinan_core.cli.terminal import DIM, RED, YELLOW, note, say
from sinan_core.client import Event, Run

_PREVIEW = 200


class Display:
    """Shows one turn, including what follows its pauses."""

    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._seen: set[str] = set()
        self._open_line = False
        self._streamed = False
        self._agent: str | None = None
        self._reasoning: list[str] = []

    def event(self, event: Event) -> None:
        if event.id in self._seen:  # the stream that follows a decision may replay the run from its start
            return
        self._seen.add(event.id)
        data = event.data
        match event.name:
            case "text_delta" if data["delta"]:
                self._streamed = True
                self._open_line = not data["delta"].endswith("\n")
                say(data["delta"], file=self._out, end="")
            case "message_output" | "requires_action" | "waiting":
                self._end_line()
            case "reasoning_delta":
                self._reasoning.append(data["delta"])
            case "reasoning_part_done" if self._reasoning:
                self.note(f"thinking: {_preview(''.join(self._reasoning))}")
                self._reasoning.clear()
            case "tool_call":
                self._streamed = False
                self.note(_line("->", data["tool"], _preview(data.get("arguments"))))
            case "tool_output" if data.get("status") == "pending":
                self.note(f"<- {data['tool']} is pending: its outcome will come as a turn of its own", YELLOW)
            case "tool_output" if data.get("status") == "failed":
                self.note(_line("<-", data["tool"], "failed", _preview(data["output"])), YELLOW)
            case "tool_output":
                self.note(_line("<-", data["tool"], _preview(data["output"])))
            case "file":
                self.note(f"<- the file {data['name']} ({data['size']:,} bytes) is {data['file_id']}")
            case "agent_updated":
                if self._agent not in (None, data["agent"]):
                    self.note(f"handed to {data['agent']}")
                self._agent = data["agent"]
            case "restart":
                self._streamed = False
                self._reasoning.clear()
                self.note("the model call was interrupted and starts again: ignore its unfinished text", YELLOW)

    def ending(self, run: Run) -> None:
        if run.status == "completed" and not self._streamed:
            say(_text(run.response), file=self._out)
        for call in run.unknown_outcomes:
            self.note(f"{call['tool']} was cut off and may or may not have taken effect", YELLOW)
        if run.error:
            self.note(f"{run.status} ({run.error_kind}): {run.error}", RED)
        for run_id in run.detached:
            self.note(f"a pending call goes on as run {run_id}")
        tokens = f"{run.usage.get('input_tokens', 0):,} tokens in, {run.usage.get('output_tokens', 0):,} out"
        self.note(f"{run.status}: {tokens}; session {run.session_id}, run {run.run_id}")

    def note(self, text: str, colour: str = DIM) -> None:
        self._end_line()
        note(text, colour)

    def _end_line(self) -> None:
        if self._open_line:
            say("", file=self._out)
            self._open_line = False


def _line(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _preview(value: Any) -> str:
    """Empty for null, which is all that an end user gets of a tool that is not `visible`."""
    text = "" if value is None else _text(value)
    return text if len(text) <= _PREVIEW else f"{text[:_PREVIEW]}... ({len(text):,} characters)"
