"""Every feature in the folder `features`."""

from importlib import import_module
from pathlib import Path

from tests.parity.case import Feature

_FILES = sorted(Path(__file__).with_name("features").glob("*.py"))
_MODULES = [import_module(f"tests.parity.features.{path.stem}") for path in _FILES]

FEATURES = [value for module in _MODULES for value in vars(module).values() if isinstance(value, Feature)]
