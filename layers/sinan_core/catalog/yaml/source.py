"""One YAML file of a catalog: reading it, validating it, and finding the line of a key."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from sinan_core.catalog.problems import Place, Report, nearest
from sinan_core.catalog.yaml.environment import with_variables
from sinan_core.catalog.yaml.section import NESTED, SCALAR, Section, UnknownKey
from sinan_core.catalog.yaml.tree import MAX_BYTES, Block, Items, KeyPath, Unreadable, parse

S = TypeVar("S", bound=Section)

_EXPECTED = {
    "string_type": "text",
    "string_too_short": "some text",
    "list_type": "a list, such as [a, b]",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number, in digits",
    "float_type": "a number",
    "float_parsing": "a number, such as 0.5",
}


class Source:
    """A parsed file. Its problems go to `report`; a file that cannot be read counts as empty."""

    def __init__(self, path: Path, report: Report) -> None:
        self.file = str(path)
        self.report = report
        self.tree: Any = None
        self.readable = False
        try:
            with path.open("rb") as stream:
                self.tree = parse(stream.read(MAX_BYTES + 1), self._on_duplicate)
            self.readable = True
        except OSError as error:
            report.add(Place(self.file), f"cannot read the file: {error.strerror}")
        except Unreadable as error:
            report.add(Place(self.file, error.line), error.message)

    def _on_duplicate(self, path: KeyPath, line: int, first: int) -> None:
        self.report.add(Place(self.file, line, _dotted(path)), f"duplicate key; it is already set on line {first}")

    def fill_variables(self) -> None:
        """Put the environment's values in the place of each `${NAME}`."""

        def on_unset(path: KeyPath, name: str) -> None:
            message = f"the environment variable {name} is not set; set it, or give a default as ${{{name}:-value}}"
            self.report.add(self.place(*path), message)

        self.tree = with_variables(self.tree, on_unset)

    def place(self, *path: str | int) -> Place:
        """The line of this key, or of its nearest ancestor that was written."""
        node, line = self.tree, 1
        for part in path:
            if not isinstance(node, Block | Items) or part not in node.lines:
                break
            node, line = node[part], node.lines[part]  # type: ignore[index]
        return Place(self.file, line, _dotted(path))

    def names(self, section: str) -> dict[str, Any]:
        """A top-level mapping as written, with the entries that are invalid."""
        block = self.tree.get(section) if isinstance(self.tree, dict) else None
        return block if isinstance(block, dict) else {}

    def validate(self, model: type[S]) -> S:
        """Report what is invalid and return the rest, so that later checks still find their problems."""
        data = self.tree
        if isinstance(data, dict):
            data = {key: value for key, value in data.items() if not key.startswith("x-")}
        for depth in (3, 2, 1):
            try:
                return model.model_validate(data)
            except ValidationError as error:
                if depth == 3 and self.readable:
                    self.explain(error)
                data = _without(data, [detail["loc"][:depth] for detail in error.errors()])
        return model.model_construct()

    def explain(self, error: ValidationError, *prefix: str | int) -> None:
        """Report a validation error of the block at `prefix`. Values are left out: one may be a secret."""
        for detail in error.errors():
            path = (*prefix, *(part for part in detail["loc"] if part not in (SCALAR, NESTED, "[key]")))
            place, kind, value = self.place(*path), detail["type"], detail["input"]
            if kind == "extra_forbidden":
                valid = value.valid_keys if isinstance(value, UnknownKey) else ()
                self.report.unknown(place, "key", str(path[-1]), valid, "`sinan schema` lists every key")
            elif kind == "missing":
                self.report.add(place, "this key is required")
            elif kind == "literal_error":
                expected = detail["ctx"]["expected"]
                self.report.add(place, f"expected {expected}", nearest(str(value), expected.split("'")[1::2]))
            elif kind in _EXPECTED:
                self.report.add(place, f"expected {_EXPECTED[kind]}{_type_hint(kind, value)}")
            else:
                self.report.add(place, detail["msg"].removeprefix("Value error, ").replace("Input should", "must", 1))


def _type_hint(kind: str, value: Any) -> str:
    if isinstance(value, str) and "\N{NO-BREAK SPACE}" in value:
        return "; replace the no-break space with an ordinary one"
    if kind == "string_type" and isinstance(value, dict | list):
        return "; put text that contains ': ' or starts with [, { or - in quotes"
    return ", but it is blank" if value == "" else ""


def _without(data: Any, paths: Sequence[KeyPath]) -> Any:
    """A copy of `data` that lacks the keys on `paths`, or the whole value where a path leaves the mappings."""
    if not isinstance(data, dict) or () in paths:
        return None
    tails: dict[Any, list[KeyPath]] = {}
    for path in paths:
        tails.setdefault(path[0], []).append(path[1:])
    kept = {key: _without(value, tails[key]) if key in tails else value for key, value in data.items()}
    return {key: value for key, value in kept.items() if value is not None or key not in tails}


def _dotted(path: KeyPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in path).removeprefix(".")


def yaml_files(folder: Path, report: Report) -> dict[str, Path]:
    """The folder's `.yaml` and `.yml` files, by name without the ending."""
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in (".yaml", ".yml") and found.setdefault(path.stem, path) != path:
            report.add(Place(str(path)), f"{found[path.stem].name} exists too; keep one of them")
    return found
