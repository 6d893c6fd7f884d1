"""What a tool returned, as the model will read it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from agents import ItemHelpers, ToolOutputFileContent, ToolOutputImage, ToolOutputText
from openai.types.responses import ResponseFunctionToolCall

from sinan_core.capabilities import reported_error
from sinan_core.items import Item, ToolOutput, is_reference, output_as_text, text_part
from sinan_core.plain_json import as_text, made_plain
from sinan_core.sdk.callee import error_json
from sinan_core.sdk.failures import log_fields
from sinan_core.text import shortened
from sinan_core.types.files import File

MAX_RESULT_CHARS = 16_000_000

_CONTENT_KEYS = {"type", "text", "image_url", "detail", "file_id", "file_data", "file_url", "filename"}
_TOO_LARGE = "[An image or a file is left out here, because it is too large.]"

log = logging.getLogger("sinan")


class ToolResult(NamedTuple):
    output: ToolOutput
    failed: bool
    unknown: bool = False
    """The call was cut off, and may or may not have taken effect."""
    value: Any = None
    """What the tool returned, if `output` was made of that."""
    files: Sequence[File] = ()
    """Those that it has returned for the user. `output` has the rest."""

    @classmethod
    def of(cls, value: Any) -> ToolResult:
        """Never raises: the tool has run, so something must be recorded."""
        values = value if isinstance(value, list | tuple) else [value]
        if files := [each for each in values if isinstance(each, File)]:
            rest = [cls.of(each) for each in values if not isinstance(each, File)]
            parts = [part for each in rest for part in as_parts(each.output)]
            return cls(within(parts, MAX_RESULT_CHARS), any(each.failed for each in rest), files=files)
        try:
            output = _content_parts(value) or as_text(value)
        except Exception as error:
            log.warning("A tool's result is not JSON", extra=log_fields(error))
            output = f"The tool has run, but what it returned, a {type(value).__name__}, cannot be written as JSON."
        output = within(output, MAX_RESULT_CHARS)
        return cls(output, isinstance(output, str) and reported_error(output) is not None, value=value)

    @classmethod
    def error(cls, message: str) -> ToolResult:
        return cls(error_json(message), True)

    @property
    def text(self) -> str:
        return output_as_text(self.output)


def as_parts(output: ToolOutput) -> list[Item]:
    return [text_part(output)] if isinstance(output, str) else output


def size_of(output: ToolOutput) -> int:
    if isinstance(output, str):
        return len(output)
    return sum(len(value) for part in output for value in part.values() if isinstance(value, str))


def within(output: ToolOutput, limit: int, *, count_media: bool = True) -> ToolOutput:
    """The result with its text cut to `limit` characters in all, and without the images and files that do not fit."""
    if isinstance(output, str):
        return shortened(output, limit)
    parts = []
    for part in output:
        if "text" in part:
            parts.append({**part, "text": shortened(part["text"], max(limit, 0))})
            limit -= len(part["text"])
        elif count_media and not is_reference(part) and size_of([part]) > limit:
            parts.append({"type": "input_text", "text": _TOO_LARGE})
        else:
            parts.append(part)
            limit -= size_of([part]) if count_media else 0
    return parts


def _content_parts(value: Any) -> ToolOutput | None:
    parts = value if isinstance(value, list | tuple) else [value]
    if not (parts and all(map(_is_content, parts))):
        return None
    call = ResponseFunctionToolCall(type="function_call", call_id="", name="", arguments="")
    content = ItemHelpers.tool_call_output_item(call, value)["output"]
    return [made_plain(dict(part)) for part in content] if isinstance(content, list) else None


def _is_content(value: Any) -> bool:
    if isinstance(value, dict):
        return value.get("type") in ("text", "image", "file") and value.keys() <= _CONTENT_KEYS
    return isinstance(value, ToolOutputText | ToolOutputImage | ToolOutputFileContent)
