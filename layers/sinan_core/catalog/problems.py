"""Mistakes in a catalog, collected so that they are reported together."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from sinan_core.errors import SinanError

_SUGGESTED_PROBLEMS = 100  # Each suggestion scans every valid name.
_LISTED_CHOICES = 12


@dataclass(frozen=True)
class Place:
    """Where something is written. `key` is a dotted path, such as `agents.support.tools[1]`."""

    file: str
    line: int = 1
    key: str = ""


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    key: str
    message: str
    suggestion: str | None = None

    def __str__(self) -> str:
        parts = [f"{self.file}:{self.line}", self.key, self.message]
        text = ": ".join(filter(None, parts)) + (f"; did you mean {self.suggestion!r}?" if self.suggestion else "")
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class CatalogError(SinanError, ValueError):
    """A catalog did not load. `str()` lists each of `problems` on a line."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Report:
    """The problems found so far in one load."""

    def __init__(self, folder: Path = Path()) -> None:
        self._folder = folder
        self._problems: dict[Problem, None] = {}

    def add(self, place: Place, message: str, suggestion: str | None = None) -> None:
        file, root = Path(place.file), self._folder.absolute()
        if self._folder.parts and file.is_relative_to(root):  # Python reports its files by absolute path.
            file = self._folder / file.relative_to(root)
        self._problems[Problem(str(file), place.line, place.key, message, suggestion)] = None

    def unknown(self, place: Place, kind: str, name: str, choices: Iterable[str], remedy: str = "") -> None:
        """Report a name that is not among `choices`, with the nearest one or else what would help."""
        valid = set(choices if len(self._problems) < _SUGGESTED_PROBLEMS else ())
        suggestion = nearest(name, valid)
        notes = []
        if suggestion is None:
            if 0 < len(valid) <= _LISTED_CHOICES:
                notes.append(f"valid: {', '.join(sorted(valid))}")
            notes.append(remedy)
        self.add(place, "; ".join(filter(None, [f"unknown {kind} {name[:100]!r}", *notes])), suggestion)

    def raise_if_any(self) -> None:
        if self._problems:
            raise CatalogError(sorted(self._problems, key=lambda problem: (problem.file, problem.line)))


def nearest(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(name[:100].casefold(), by_folded, 1, cutoff)
    return by_folded[matches[0]] if matches else None


def not_found(kind: str, name: str, choices: Collection[str]) -> KeyError:
    """The error for a look-up by a name that does not exist."""
    return KeyError(f"{kind} {name!r} not found. Available: {', '.join(sorted(choices)) or 'none'}")
