"""Agents on the OpenAI Agents SDK, described in YAML and run serverless in your AWS account."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sinan_core._exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """Import on first use: the SDK takes a second, and the command line and the authorizer need none of it."""
        is_export = name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}"))
        if is_export and hasattr(exports := import_module("._exports", __name__), name):
            return globals().setdefault(name, getattr(exports, name))  # so that this is not called for it again
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
