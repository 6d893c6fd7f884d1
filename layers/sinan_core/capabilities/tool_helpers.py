"""What a tool uses to read its context and to report a result."""

from __future__ import annotations

import json
from typing import Any


def unwrap_context(ctx: Any) -> Any:
    """Your own context object, whether or not the SDK's wrapper is around it."""
    return getattr(ctx, "context", ctx)


def tool_response(data: Any) -> str:
    """The data as JSON. A value that JSON has no form for, such as a date, becomes its text."""
    return json.dumps(data, default=str)


def tool_error(message: str, **extra: Any) -> str:
    """A result that counts as a failed call, with any further keys for the model."""
    return tool_response({"error": message, **extra})
