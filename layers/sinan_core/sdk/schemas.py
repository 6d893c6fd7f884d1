"""Parameters that a provider's strict mode cannot describe, such as a `dict` or a `list` of anything."""

from __future__ import annotations

import inspect
import traceback
import typing
from collections.abc import Iterator
from typing import Any

from agents import UserError
from pydantic import TypeAdapter

_SAYS_WHAT_IT_IS = {"type", "$ref", "anyOf", "allOf", "oneOf", "enum", "const"}


def can_be_strict(schema: dict[str, Any]) -> bool:
    """The SDK marks a schema as strict even if it has a value of any type or a set, and OpenAI then refuses it."""
    return all(
        each.keys() & _SAYS_WHAT_IT_IS and not each.keys() & {"prefixItems", "uniqueItems"} for each in _inner(schema)
    )


def give_arrays_items(schema: dict[str, Any]) -> None:
    """OpenAI refuses an array without `items`, such as a tuple, in any mode."""
    for each in _inner(schema):
        if each.get("type") == "array":
            each.setdefault("items", {})


def explain_strict_failure(error: BaseException) -> str | None:
    """The SDK's own message for a `@function_tool` with a `dict` names no parameter, and blames pydantic."""
    if isinstance(error, UserError):
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        paths = [
            frame.f_locals.get("path") for frame in frames if frame.f_globals["__name__"] == "agents.strict_schema"
        ]
        path = next((each for each in reversed(paths) if isinstance(each, tuple) and "properties" in each), None)
        if path:
            name = path[path.index("properties") + 1]
            return f"the parameter {name!r} has no strict schema; write @function_tool(strict_mode=False)"
    return None


def explain_bad_parameter(function: Any) -> str | None:
    """Which parameter a model could not fill in, if one is to blame."""
    try:
        hints = typing.get_type_hints(function, include_extras=True)
    except Exception:
        return None
    for position, name in enumerate(inspect.signature(function).parameters):
        try:
            TypeAdapter(hints.get(name, Any)).json_schema()
        except Exception:
            if position or "Context" not in str(hints[name]):
                return f"the parameter {name!r} cannot be JSON; use a plain type, a dataclass or a pydantic model"
    return None


def _inner(schema: Any) -> Iterator[dict[str, Any]]:
    """Every schema inside this one."""
    named = [
        each for key in ("properties", "$defs") if isinstance(schema.get(key), dict) for each in schema[key].values()
    ]
    listed = [each for key in ("anyOf", "allOf", "oneOf", "prefixItems") for each in schema.get(key) or ()]
    for each in (*named, *listed, schema.get("items")):
        if isinstance(each, dict):
            yield each
            yield from _inner(each)
