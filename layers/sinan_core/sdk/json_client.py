"""The openai client as the SDK's models get it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

_TOWARDS_CREATE = ("responses", "chat", "completions", "with_streaming_response")
_LONG_LISTS = ("input", "messages", "tools")


class JsonClient:
    """Sends the long lists as `extra_body`. They are JSON already, and the client would walk each item's type."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        return JsonClient(found) if name in _TOWARDS_CREATE else partial(_create, found) if name == "create" else found

    def with_options(self, **options: Any) -> JsonClient:
        """The SDK asks for a copy without retries before each call that it may retry itself."""
        same = options == {"max_retries": self._target.max_retries}
        return self if same else JsonClient(self._target.with_options(**options))


def _create(create: Callable[..., Any], extra_body: Any = None, **request: Any) -> Any:
    lists = {name: request[name] for name in _LONG_LISTS if isinstance(request.get(name), list)}
    return create(**request | {name: [] for name in lists}, extra_body=lists | dict(extra_body or {}))
