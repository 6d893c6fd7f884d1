"""What a model is told about an exception. It stays in history and reaches the caller, and could quote a key."""

from __future__ import annotations

import dis
import json
import sysconfig
from pathlib import Path
from types import TracebackType
from typing import Any

import agents

from sinan_core.errors import RunErrorKind, ToolError
from sinan_core.sdk.failures import classify_run_error, safe_message
from sinan_core.text import clean_text

_RETRY_HINTS = {
    RunErrorKind.MAX_TURNS: "The agent ran out of turns. Simplify the request or divide it into smaller steps.",
    RunErrorKind.CONTEXT_OVERFLOW: "The request was too large. Narrow it, or split it over several calls.",
    RunErrorKind.MODEL_REFUSAL: "The agent refused. Do not re-send this request: restate it or find another way.",
    RunErrorKind.MODEL_BEHAVIOR: "The answer did not match its schema. Retry once with a simpler request.",
    RunErrorKind.MODEL_TIMEOUT: "The agent took too long. Retry once with a smaller request.",
    RunErrorKind.INPUT_GUARDRAIL_TRIPWIRE: "A guardrail rejected this request. Do not re-send it.",
    RunErrorKind.OUTPUT_GUARDRAIL_TRIPWIRE: "A guardrail blocked the answer. Report that instead of retrying.",
    RunErrorKind.TOOL_GUARDRAIL_TRIPWIRE: "A guardrail stopped a tool of the agent. Report that instead of retrying.",
}

# On Lambda, installed packages are in a folder that is not called site-packages. The SDK is among them.
_LIBRARY_FOLDERS = (Path(sysconfig.get_path("stdlib")), Path(agents.__file__).parents[1], Path(__file__).parents[1])
_RAISE_OR_LOOK_UP = {"RAISE_VARARGS", "BINARY_SUBSCR", "BINARY_OP"}


def message_for_model(error: BaseException, tool_module: str = "") -> str:
    """The error's own text only if the user wrote it. `tool_module` is theirs even if its package is installed."""
    if classify_run_error(error) is not RunErrorKind.UNKNOWN:
        return safe_message(error)
    complains = isinstance(error, ValueError | LookupError) and _raised_by_user(error.__traceback__, tool_module)
    if complains or isinstance(error, ToolError):
        return clean_text(str(error))
    return f"The tool failed with {type(error).__name__}."


def structured_tool_error(ctx: agents.RunContextWrapper[Any], error: Exception) -> str:
    """A sub-agent's failure as JSON that tells the calling model what to do next."""
    message = message_for_model(error)
    hint = _RETRY_HINTS.get(classify_run_error(error))
    if hint is None and "not found" in message.lower():
        hint = "Verify that the ID exists in your context."
    if hint is None and "required" in message.lower():
        hint = "A required parameter is missing. Find the IDs in your context and supply every required field."
    return json.dumps(
        {
            "status": "error",
            "error_type": type(error).__name__,
            "message": message,
            "retry_hint": hint or "Review the message, correct the input and retry.",
        },
        ensure_ascii=False,
    )


def _raised_by_user(traceback: TracebackType | None, tool_module: str) -> bool:
    """Whether an error began at a `raise` or an index in the user's code, and not in something that it called."""
    if traceback is None:  # it was never raised, so the user has made it to pass it here
        return True
    while traceback.tb_next:
        traceback = traceback.tb_next
    frame = traceback.tb_frame
    if dis.opname[frame.f_code.co_code[traceback.tb_lasti]] not in _RAISE_OR_LOOK_UP:
        return False  # a function written in C has no frame of its own
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package == tool_module.partition(".")[0] or not _is_library(frame.f_code.co_filename)


def _is_library(filename: str) -> bool:
    path = Path(filename)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return installed or filename.startswith("<frozen") or any(map(path.is_relative_to, _LIBRARY_FOLDERS))
