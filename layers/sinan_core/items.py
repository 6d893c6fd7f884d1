"""The text of conversation items, and the JSON that a model may have buried in it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

ENVELOPE = "response"
"""The key under which the SDK has a model return any output type that is not an object of its own."""

_OPENING = re.compile(r"[{\[]")
_MAX_CANDIDATES = 100


def text_of(item: Mapping[str, Any]) -> str:
    content = item.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def with_text(message: Mapping[str, Any], text: str) -> dict[str, Any]:
    plain = isinstance(message.get("content"), str)
    return {**message, "content": text if plain else [{"type": "output_text", "text": text, "annotations": []}]}


def embedded_json(text: str) -> Iterator[Any]:
    """The outermost JSON objects and arrays in a text, whatever prose or fences surround them."""
    decoder, position = json.JSONDecoder(), 0
    for _ in range(_MAX_CANDIDATES):
        if not (opening := _OPENING.search(text, position)):
            return
        try:
            value, position = decoder.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, opening.end())
        except (RecursionError, ValueError):
            return
        else:
            yield value


def without_envelope(item: Any) -> Any:
    """An assistant's structured answer as the answer itself; any other item unchanged."""
    if item.get("role") != "assistant":
        return item
    found = [value for value in embedded_json(text_of(item)) if isinstance(value, dict)]
    if len(found) != 1 or found[0].keys() != {ENVELOPE}:
        return item
    answer = found[0][ENVELOPE]
    return with_text(item, answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False))
