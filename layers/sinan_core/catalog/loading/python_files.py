"""Importing a catalog folder's Python files, afresh for each load and under a private package name."""

from __future__ import annotations

import importlib
import itertools
import sys
import traceback
import weakref
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType
from typing import Any

from sinan_core.catalog.problems import Place, Report

PACKAGE_PREFIX = "_sinan_catalog_"

_numbers = itertools.count(1)
_owners: dict[str, weakref.ref[Any]] = {}


class _SourceLoader(SourceFileLoader):
    """Ignores cached bytecode, which misses an edit that keeps the file's size and second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(PACKAGE_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _SourceLoader(name, spec.loader.path)
        return spec


def import_folder(folder: Path, owner: object, report: Report) -> list[Path]:
    """Import each `*.py` of the folder, and return those that failed.

    The modules stay importable while `owner` lives: type hints and imports inside functions need them.
    """
    _forget_unowned()
    folder = folder.absolute()
    package = f"{PACKAGE_PREFIX}{next(_numbers)}"
    spec = ModuleSpec(package, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[package] = module_from_spec(spec)
    _owners[package] = weakref.ref(owner)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    importlib.invalidate_caches()
    failed = []
    for path in sorted(folder.glob("[!.]*.py")):
        try:
            importlib.import_module(f"{package}.{path.stem}")
        except (Exception, SystemExit) as error:
            failed.append(path)
            report.add(_place(error, folder, path), _explain(error, folder).replace(package, folder.name))
    return failed


def _forget_unowned() -> None:
    for package in [package for package, owner in _owners.items() if owner() is None]:
        _owners.pop(package, None)
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == package]:
            sys.modules.pop(name, None)


def _place(error: BaseException, folder: Path, path: Path) -> Place:
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_relative_to(folder):
        return Place(error.filename, error.lineno or 1)
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).is_relative_to(folder)
    ]
    return Place(frames[-1].filename, frames[-1].lineno or 1) if frames else Place(str(path))


def _explain(error: BaseException, folder: Path) -> str:
    text = f"import failed: {type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
    if not isinstance(error, ModuleNotFoundError) or not error.name or error.name.startswith(PACKAGE_PREFIX):
        return text
    if (folder / f"{error.name}.py").exists() or (folder / error.name).is_dir():
        return f"{text}; import a file of this folder with `from . import {error.name}`"
    return f"{text}; install it, and list it in the folder's requirements.txt"
