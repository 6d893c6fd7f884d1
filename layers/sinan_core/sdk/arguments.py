"""Validating a call's arguments once, so that those who judge the call see exactly what its tool will get."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from sinan_core.errors import ToolError
from sinan_core.plain_json import dumps, loads_strictly
from sinan_core.text import shortened

_REPORTED_PROBLEMS = 10


class BadArguments(ToolError):
    """The message says what is wrong with them."""


@dataclass(frozen=True)
class Arguments:
    """A call's arguments with defaults filled in, values converted, and unknown and repeated keys gone."""

    values: dict[str, Any]
    """As JSON data, for guardrails, approval rules and approvers."""
    parsed: Any = None
    """The same as Python objects, for a tool that has a Python type for them."""

    @property
    def text(self) -> str:
        return json.dumps(self.values, ensure_ascii=False)


def validate_by_type(parameters: TypeAdapter[Any], text: str) -> Arguments:
    try:
        parsed = parameters.validate_json(dumps(_json_object(text)))
    except ValidationError as error:
        raise BadArguments(describe_problems(error)) from None
    values = _with_plain_numbers(parameters.dump_python(parsed, by_alias=True, warnings=False))
    return Arguments(to_jsonable_python(values, fallback=str), parsed)


def validate_by_schema(schema: dict[str, Any], text: str) -> Arguments:
    """For a tool that parses its own arguments, such as a remote one. It is left to judge which keys it needs."""
    values = _json_object(text)
    _fill_defaults(values, schema, schema)
    if problems := schema_problems(schema, values, ignoring=("pattern", "required", "additionalProperties")):
        raise BadArguments(problems)
    return Arguments(values)


def schema_problems(schema: dict[str, Any], values: Any, ignoring: tuple[str, ...] = ()) -> str:
    """Where the values break a JSON Schema, apart from the rules named. A reference to elsewhere is not followed."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        errors = list(islice(_validator(ignoring)(schema, registry=Registry()).iter_errors(values), _REPORTED_PROBLEMS))
    except Unresolvable:
        return ""
    return "; ".join(_problem(error.path, shortened(error.message, 300)) for error in errors)


def schema_fault(schema: Any) -> str:
    """What is wrong with a JSON Schema itself, if anything."""
    if not isinstance(schema, dict):
        return "it must be an object"
    validator = _validator(())
    errors = validator(validator.META_SCHEMA, format_checker=validator.FORMAT_CHECKER).iter_errors(schema)
    return next((_problem(error.path, shortened(error.message, 300)) for error in errors), "")


def describe_problems(error: ValidationError) -> str:
    """Each bad field and what is wrong with it, without its value."""
    return "; ".join(_problem(each["loc"], each["msg"]) for each in error.errors()[:_REPORTED_PROBLEMS])


def _problem(path: Any, message: str) -> str:
    return f"{shortened('.'.join(map(str, path)), 300)}: {message}".lstrip(": ")


def _json_object(text: str) -> dict[str, Any]:
    try:
        values = loads_strictly(text or "{}")
    except ValueError as error:
        raise BadArguments(f"they are not valid JSON: {error}") from None
    if not isinstance(values, dict):
        raise BadArguments("they must be a JSON object")
    return values


def _with_plain_numbers(value: Any) -> Any:
    """A rule such as `amount > 100` needs a number. It would pass NaN, which pydantic makes of the text "nan"."""
    if isinstance(value, dict):
        return {key: _with_plain_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return [_with_plain_numbers(item) for item in items]
    if isinstance(value, float | Decimal) and not math.isfinite(value):
        raise BadArguments("a number is not finite")
    if isinstance(value, Decimal) and Decimal(str(float(value))) == value:
        return float(value)
    return value


def _fill_defaults(value: Any, schema: Any, root: dict[str, Any]) -> None:
    """Add the defaults that the tool would, wherever the schema leaves no doubt about which they are."""
    schema = _resolved(schema, root)
    if isinstance(value, list):
        for item in value:
            _fill_defaults(item, schema.get("items"), root)
    elif isinstance(value, dict):
        for name, inner in schema.get("properties", {}).items():
            if name in value:
                _fill_defaults(value[name], inner, root)
            elif (default := _resolved(inner, root).get("default")) is not None:
                value[name] = default


def _resolved(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    """The schema with what it refers to, or with its one choice other than null."""
    if not isinstance(schema, dict):
        return {}
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1 and isinstance(choices[0], dict):
        schema = choices[0] | schema
    referred: dict[str, Any] = root.get("$defs", {}).get(schema.get("$ref", "").removeprefix("#/$defs/"), {})
    return {**referred, **schema}


@cache
def _validator(ignoring: tuple[str, ...]) -> Any:
    from jsonschema import Draft202012Validator, validators  # slow to import, and most catalogs never need it

    return validators.extend(Draft202012Validator, dict.fromkeys(ignoring, lambda *_: ()))  # type: ignore[no-untyped-call]
