"""The import hook that finds a catalog's files under a private name, and its sources under their own names."""

from __future__ import annotations

import importlib
import importlib.metadata
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from sinan_core.sources import Stamp

PACKAGE_PREFIX = "_sinan_catalog_"

_BUILT_BYTECODE = MAGIC_NUMBER + (1).to_bytes(4, "little")  # The header of unchecked bytecode, which the build writes.


@dataclass
class Claim:
    """The top-level names that a folder's sources take, and the state of the files that they were imported from."""

    folder: Path = field(compare=False)
    modules: dict[str, Path]
    stamp: Stamp


_claims: list[Claim] = []


class _SourceLoader(SourceFileLoader):
    """Ignores Python's own cached bytecode, which misses an edit that keeps the file's size and second."""

    def get_code(self, fullname: str) -> CodeType | None:
        with suppress(OSError):
            if self.get_data(cache_from_source(self.path)).startswith(_BUILT_BYTECODE):
                return super().get_code(fullname)
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        source = source_of(name)
        if not (source or name.startswith(PACKAGE_PREFIX)):
            return None
        spec = PathFinder.find_spec(name, [str(source.parent)] if source and path is None else path)
        short = name.rpartition(".")[2]
        if not source and (listed := source_of(short)) and _is_at(spec, listed):
            raise ImportError(f"{short} is one of the catalog's sources, so import it as `{short}`, without a dot")
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _SourceLoader(name, spec.loader.path)
        return spec


def source_of(module: str) -> Path | None:
    """The listed package or file that a module of this name comes from."""
    top = module.partition(".")[0]
    return next((claim.modules[top] for claim in _claims if top in claim.modules), None)


def install(claim: Claim) -> dict[str, str]:
    """Make the sources importable. Returns those that would hide another module, each with what it would hide.

    Modules that were imported before are kept unless a file has changed, so a test and its catalog share them.
    """
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    importlib.invalidate_caches()
    for old in list(_claims):
        if old.folder == claim.folder or old.modules.keys() & claim.modules.keys():
            _claims.remove(old)
            if old != claim:
                forget(old.modules)
    clashes = {name: other for name, path in claim.modules.items() if (other := _hidden_by(name, path))}
    if modules := {name: path for name, path in claim.modules.items() if name not in clashes}:
        _claims.append(Claim(claim.folder, modules, claim.stamp))
    return clashes


def imported(packages: Collection[str]) -> dict[str, ModuleType]:
    """The modules of these top-level packages that have been imported so far."""
    return {name: module for name, module in sys.modules.copy().items() if name.partition(".")[0] in packages}


def forget(packages: Collection[str]) -> None:
    for name in imported(packages):
        sys.modules.pop(name, None)


def _hidden_by(name: str, path: Path) -> str | None:
    if name in sys.stdlib_module_names:
        return "a module of Python's standard library"
    loaded = sys.modules.get(name)
    spec = getattr(loaded, "__spec__", None) if loaded else PathFinder.find_spec(name)
    if not (loaded or spec) or _is_at(spec, path):
        return None
    if installed := importlib.metadata.packages_distributions().get(name):
        return f"the installed package {installed[0]}"
    return f"{loaded!r}, which is imported already" if loaded else None


def _is_at(spec: ModuleSpec | None, path: Path) -> bool:
    places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else []
    return any(place and Path(place).resolve() == path.resolve() for place in places)
