"""JSON that every reader accepts: no NaN or infinity, no half characters, and no endless nesting."""

from __future__ import annotations

import base64
import dataclasses
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from pydantic_core import to_json, to_jsonable_python

from sinan_core.text import clean_text

MAX_DEPTH = 100

_OPENING = re.compile(r"[{\[]")
_MAX_CANDIDATES = 100


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def loads_stored(text: str) -> Any:
    """Read our own JSON. Python writes a number that is not finite as a bare word, which comes back as text."""
    return json.loads(text, parse_constant=str)


def loads_strictly(text: str) -> Any:
    """Read JSON from outside. Raises `ValueError`, which quotes none of it, unless it is plain."""
    try:
        return made_plain(json.loads(text, parse_constant=_refuse_number, parse_float=_finite_number))
    except RecursionError:
        _refuse_depth()


def made_plain(value: Any, depth: int = 0) -> Any:
    """A copy of JSON data with clean text, and with infinity and NaN as text. Raises `ValueError` if it is too deep."""
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if not isinstance(value, dict | list):
        return value
    if depth >= MAX_DEPTH:
        _refuse_depth()
    if isinstance(value, list):
        return [made_plain(item, depth + 1) for item in value]
    return {made_plain(key): made_plain(item, depth + 1) for key, item in value.items()}


def as_text(value: Any) -> str:
    """Any value as a model should read it: text as it is, and all else as JSON, never as a Python repr."""
    if isinstance(value, str):
        return clean_text(value)
    if callable(getattr(value, "to_dict", None)):
        value = value.to_dict()
    try:
        return to_json(value, fallback=_as_data).decode()
    except ValueError:  # it holds half a character, or bytes that are no text
        return clean_text(dumps(_with_text_only(value)))


def _as_data(value: Any) -> Any:
    """For what pydantic does not know. The `str` of an array or a table leaves rows out, and most objects have none."""
    for name in ("to_dict", "tolist"):
        if callable(convert := getattr(value, name, None)):
            return convert()
    has_text = any({"__str__", "__repr__"} & vars(kind).keys() for kind in type(value).__mro__[:-1])
    return str(value) if has_text else f"[Left out: a value of the type {type(value).__name__}, which is not JSON.]"


def _with_text_only(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return f"base64:{base64.b64encode(value).decode()}"
    if isinstance(value, Mapping):
        keys = (key if isinstance(key, str) else dumps(key) for key in map(_with_text_only, value))
        return dict(zip(keys, map(_with_text_only, value.values()), strict=True))
    if isinstance(value, list | tuple | set | frozenset):
        return [_with_text_only(each) for each in value]
    if callable(getattr(value, "model_dump", None)):
        return _with_text_only(value.model_dump())
    if dataclasses.is_dataclass(value):
        return _with_text_only({each.name: getattr(value, each.name) for each in dataclasses.fields(value)})
    return to_jsonable_python(value, fallback=_as_data)


def texts_in(value: Any) -> list[str]:
    """The strings of JSON data, keys included, for a guardrail to judge."""
    if isinstance(value, dict):
        return [text for key, each in value.items() for text in (key, *texts_in(each))]
    if isinstance(value, list):
        return [text for each in value for text in texts_in(each)]
    return [value] if isinstance(value, str) else []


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


def _finite_number(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _refuse_number(text)


def _refuse_number(text: str) -> NoReturn:
    raise ValueError("a number is not finite")


def _refuse_depth() -> NoReturn:
    raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep") from None
