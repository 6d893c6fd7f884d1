"""Importing a catalog's Python: the folder's files afresh for each load, and its sources when they have changed."""

from __future__ import annotations

import importlib
import itertools
import os
import re
import sys
import traceback
import weakref
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from sinan_core.catalog.loading import importer
from sinan_core.catalog.loading.importer import PACKAGE_PREFIX, Claim
from sinan_core.catalog.loading.registrations import kept_by
from sinan_core.catalog.problems import Place, Report
from sinan_core.catalog.registries import current_registries
from sinan_core.sdk.schemas import explain_strict_failure
from sinan_core.sources import LISTING, Sources, python_modules, stamp

_REGISTERS = re.compile(
    rb"\bregister_(agent|tool|guardrail|capability|instruction_builder|output|parameters|context|mcp_context)\b"
)

_numbers = itertools.count(1)
_owners: dict[str, weakref.ref[Any]] = {}


def import_folder(folder: Path, owner: object, report: Report) -> list[Path]:
    """Import the sources' modules that register something, then each `*.py` of the folder. Returns those that failed.

    The folder's modules stay importable while `owner` lives: type hints and imports inside functions need them.
    """
    folder = folder.absolute()
    sources = _install_sources(folder, report)
    package = _new_package(folder, owner)
    own_files = {f"{package}.{path.stem}": path for path in sorted(folder.glob("[!.]*.py"))}
    failed = []
    for name, path in (_registering_modules(sources) | own_files).items():
        try:
            importlib.import_module(name)
        except (Exception, SystemExit) as error:
            failed.append(path)
            place = _place(error, [folder, *sources.paths], path)
            report.add(place, _explain(error, folder, sources).replace(package, folder.name))
    for registration in kept_by(importer.imported(sources.modules).values()):
        try:
            registration.add_to(current_registries())
        except ValueError as error:
            report.add(registration.place, str(error))
    return failed


def _install_sources(folder: Path, report: Report) -> Sources:
    """Stops the load if the list is wrong, since every import that follows could then mislead."""
    sources, listing = Sources.of(folder), str(folder / LISTING)
    for line, mistake in sources.mistakes.items():
        report.add(Place(listing, line), mistake)
    clashes = importer.install(Claim(folder.resolve(), sources.modules, stamp(sources.paths)))
    for name, other in clashes.items():
        path = sources.modules[name]
        fix = f"rename it, as to my_{path.name}, or move it into a package"
        if other.startswith("the installed"):
            fix += "; if that is a copy of this code, install it with `pip install -e` instead"
        report.add(Place(listing, sources.paths[path]), f"{path.name} would hide {other}; {fix}")
    if sources.mistakes or clashes:
        report.raise_if_any()
    return sources


def _new_package(folder: Path, owner: object) -> str:
    for unowned in [package for package, its_owner in _owners.items() if its_owner() is None]:
        _owners.pop(unowned, None)
        importer.forget([unowned])
    package = f"{PACKAGE_PREFIX}{next(_numbers)}"
    spec = ModuleSpec(package, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[package] = module_from_spec(spec)
    _owners[package] = weakref.ref(owner)
    return package


def _registering_modules(sources: Sources) -> dict[str, Path]:
    """Only these are imported unasked, because an app also has scripts, which do their work when they are imported."""
    modules = {name: file for path in sources.modules.values() for name, file in python_modules(path).items()}
    texts = {name: file.read_bytes() for name, file in modules.items() if file.stem != "__main__"}
    if not any(b"sinan_core" in text for text in texts.values()):
        return {}  # Any `register_tool` is then the app's own.
    return {name: modules[name] for name, text in texts.items() if _REGISTERS.search(text)}


def _place(error: BaseException, roots: list[Path], path: Path) -> Place:
    """The innermost line of the user's own code."""
    places = [Place(frame.filename, frame.lineno or 1) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append(Place(error.filename, error.lineno or 1))
    own = [place for place in places if any(map(Path(place.file).is_relative_to, roots))]
    return own[-1] if own else Place(str(path))


def _explain(error: BaseException, folder: Path, sources: Sources) -> str:
    if explanation := explain_strict_failure(error):
        return explanation
    text = f"import failed: {type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
    name = error.name if isinstance(error, ModuleNotFoundError) else None
    if not name or name.startswith(PACKAGE_PREFIX) or importer.source_of(name):
        return text
    if (folder / f"{name}.py").exists():
        return f"{text}; import a file of this folder with `from . import {name}`"
    home = folder.resolve()
    for parent in (home, *(path.parent for path in sources.paths), home.parent, home.parent / "src"):
        for path in (parent / f"{name}.py", parent / name):
            if path.exists() and path != home:
                return f"{text}; add the line {os.path.relpath(path, home)} to the folder's {LISTING}"
    return f"{text}; install it, and list it in the folder's requirements.txt"
