"""Showing the caller what came of a call."""

from __future__ import annotations

from dataclasses import replace

from sinan_core.items import WITHHELD, is_reference, output_as_text
from sinan_core.plain_json import dumps
from sinan_core.runtime.files.run_files import returned_in
from sinan_core.runtime.journal.entries import Result
from sinan_core.runtime.journal.history import told
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.text import shortened
from sinan_core.types.events import CallStatus, FileReturned, ToolReturned
from sinan_core.types.files import FileInfo


async def show_result(scope: ConversationScope, call_id: str, result: Result, event_chars: int | None) -> None:
    """Record whether the caller may see a result, and send at most `event_chars` of it as an event, if any.

    The result itself is recorded before this, so that a slow guardrail cannot turn it into an unknown outcome.
    """
    call, files, shown = scope.cursor.calls[call_id], returned_in(result), True
    if (scope.is_root or files) and scope.guardrails.judge_tool_data:  # of a sub-agent's results, only files are shown
        in_files = await scope.run.files.readable_in(files)
        passed = await scope.guardrails.may_show("\n".join([_data_in(result), *in_files]))
        shown = await scope.run.files.let_through(files, passed)
    scope.run.journal.record(call.place.result, replace(result, shown=shown))
    if event_chars:
        text = shortened(output_as_text(told(result)), event_chars) if shown else WITHHELD
        scope.emit(ToolReturned(call_id, call.shown_name, text, _status_of(result)))
    for file in files if shown else ():
        scope.emit(FileReturned(FileInfo.parse(file)))


def _status_of(result: Result) -> CallStatus:
    if result.detached:
        return "pending"
    return "failed" if result.failed else "completed"


def _data_in(result: Result) -> str:
    """All that can be read in it. A guardrail gets text, so it cannot judge what an image or a file holds."""
    if result.item:
        return dumps(result.item)
    if isinstance(output := told(result), str):
        return output
    parts = (part for part in output if not is_reference(part))
    values = [str(value) for part in parts for key, value in part.items() if key not in ("type", "file_data")]
    return "\n".join(value for value in values if ";base64," not in value[:100])
