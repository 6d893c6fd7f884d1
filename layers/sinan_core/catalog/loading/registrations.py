"""Where a registration goes. A module runs once and may serve many loads, so it keeps what it registered."""

from __future__ import annotations

from collections.abc import Iterable
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from sinan_core.catalog.loading.importer import PACKAGE_PREFIX, source_of
from sinan_core.catalog.problems import Place
from sinan_core.catalog.registries import Registries, Registry, loading, process_registries

_KEPT = "__sinan_registrations__"


class Registration(NamedTuple):
    registry: str
    place: Place
    """Its `key` is the registered name."""
    value: Any

    def add_to(self, registries: Registries) -> None:
        """Raises `ValueError` if the catalog has the name already."""
        registry: Registry[Any] = getattr(registries, self.registry)
        name = self.place.key
        if first := registry.places.get(name):
            raise ValueError(f"the {registry.kind} {name!r} is already registered at {first.file}:{first.line}")
        registry.places[name] = self.place
        registry.put(name, self.value)


def register(frame: FrameType | None, registry: str, name: str, value: Any) -> None:
    """Register with the folder being loaded if one of its files or sources is running, and otherwise with the process.

    An installed module runs once however many folders import it, so its registrations must outlive the first.
    """
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame and (module := frame.f_globals.get("__name__", "")) != "__main__":
        registration = Registration(registry, Place(frame.f_code.co_filename, frame.f_lineno, name), value)
        folder = loading.get()
        if folder and module.startswith(PACKAGE_PREFIX):
            registration.add_to(folder)
            return
        frame.f_globals.setdefault(_KEPT, []).append(registration)
        if folder and source_of(module):
            return
    getattr(process_registries(), registry).put(name, value)


def kept_by(modules: Iterable[ModuleType]) -> list[Registration]:
    return [registration for module in modules for registration in getattr(module, "__dict__", {}).get(_KEPT, ())]
