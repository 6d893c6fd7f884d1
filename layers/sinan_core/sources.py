"""The user's own packages, modules and data files, which a catalog folder lists in sources.txt.

The loader, `sinan dev` and the build all read the list here, so that they agree on what belongs to a catalog.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

LISTING = "sources.txt"

_LEFT_OUT = (".*", "*.env", "__pycache__", "*.pyc", "*.egg-info", "node_modules", "*.log", "#*", "*~")
_NOT_APP_CODE = ("tests", "test", "test_*.py", "*_test.py", "conftest.py")

Stamp = dict[Path, tuple[int, int, int]]


@dataclass
class Sources:
    """What a folder lists. `paths` gives each path's line, and `mistakes` says what is wrong with the other lines."""

    paths: dict[Path, int] = field(default_factory=dict)
    modules: dict[str, Path] = field(default_factory=dict)
    mistakes: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path) -> Sources:
        sources, folder = cls(), folder.resolve()
        try:
            text = (folder / LISTING).read_text("utf-8-sig", "replace")
        except (FileNotFoundError, NotADirectoryError):
            return sources
        except OSError as error:
            return cls(mistakes={1: f"cannot be read: {error.strerror}"})
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            if line and not line.startswith("#"):
                try:
                    sources._add(Path(os.path.normpath(folder / line)), number, folder)
                except ValueError as error:
                    sources.mistakes[number] = f"{line} {error}"
        return sources

    def _add(self, path: Path, number: int, folder: Path) -> None:
        if not os.path.exists(path):
            raise ValueError("does not exist; write one path a line, relative to this file")
        if folder.is_relative_to(path):
            raise ValueError("holds the catalog itself; list the packages and files in it")
        if _is_left_out(path):
            raise ValueError("is never deployed, as it may hold secrets or belong to this machine")
        if holds_python(path):
            name = path.name.removesuffix(".py")
            if path.parent == folder and path.is_file():
                raise ValueError(f"is imported already; reach it with `from . import {name}`")
            if not name.isidentifier():
                raise ValueError("has no name that Python can import; rename it, or list the packages in it")
            if self.modules.setdefault(name, path) != path:
                raise ValueError(f"has the same name as line {self.paths[self.modules[name]]}")
        self.paths[path] = number


def files(path: Path) -> Iterator[Path]:
    """The file at `path` or those under it, without hidden files, caches, logs and virtual environments."""
    if path.is_file():
        yield path
        return
    try:
        children = sorted(path.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return
    for child in children:
        loops = child.is_symlink() and any(os.path.realpath(child) == os.path.realpath(up) for up in child.parents)
        if not (loops or _is_left_out(child)):
            yield from files(child)


def holds_python(path: Path) -> bool:
    return any(file.suffix == ".py" for file in files(path))


def python_modules(path: Path) -> dict[str, Path]:
    """The modules of a package by their full names, without its tests."""
    found = {}
    for file in files(path):
        parts = file.relative_to(path.parent).parts
        names = [*parts[:-1], file.stem]
        is_test = any(fnmatch(part, pattern) for part in parts[1:] for pattern in _NOT_APP_CODE)
        if file.suffix == ".py" and not is_test and all(map(str.isidentifier, names)):
            found[".".join(names).removesuffix(".__init__")] = file
    return found


def stamp(paths: Iterable[Path]) -> Stamp:
    """A value that changes whenever one of the files does."""
    found = {}
    for path in paths:
        with suppress(OSError):
            for file in files(path):
                status = file.stat()
                found[file] = (status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    return found


def _is_left_out(path: Path) -> bool:
    is_environment = any(os.path.exists(path / marker) for marker in ("pyvenv.cfg", "conda-meta"))
    return is_environment or any(fnmatch(path.name, pattern) for pattern in _LEFT_OUT)
