"""The tokens of one model call: as its provider reported them, or else by estimate."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from agents import Usage

from sinan_core.plain_json import as_text
from sinan_core.sdk.failures import may_have_been_billed
from sinan_core.types.usage import Tokens

_BYTES_PER_TOKEN = 4
_INLINE_FILE = re.compile(r";base64,[A-Za-z0-9+/=]+")
_TOKENS_PER_FILE = 1500
_MOST_TOKENS = 10**10


def estimate_tokens(*content: Any) -> int:
    """A token for every four bytes of UTF-8. An image or a file counts the same whatever its size."""
    text, files = _INLINE_FILE.subn("", as_text(content))
    return len(text.encode()) // _BYTES_PER_TOKEN + files * _TOKENS_PER_FILE


class ModelCall:
    """One request to a provider, from before it is sent until it is known what it may have cost."""

    def __init__(self, model: str, input_tokens: Callable[[], int], provider: str | None = None) -> None:
        self.model = model
        self.provider = provider
        self.input_tokens = input_tokens
        """Gives an estimate. That takes time, and is seldom needed."""
        self._reported: Tokens | None = None
        self.accepted = False
        """Whether the provider has begun to answer."""
        self._chunks: list[str] = []
        self._output: Any = None

    def note_chunk(self, text: str) -> None:
        self._chunks.append(text)

    def note_response(self, usage: Any, output: Any = None) -> None:
        """`usage` is the SDK's or a provider's, either of which may leave parts out."""
        self._output = output
        tokens = tokens_in(usage)
        self._reported = tokens if tokens.total else None

    def tokens(self, error: BaseException | None = None) -> Tokens | None:
        """What to count once the call has ended, with this error if it failed. `None` if it cannot have been billed."""
        if terminal := getattr(error, "_terminal_usage", None):  # of an answer that the SDK refused as incomplete
            self.note_response(terminal)
        if self._reported:
            return self._reported
        if error and not self._chunks and not may_have_been_billed(error, accepted=self.accepted):
            return None
        written = self._output or "".join(self._chunks)
        read, wrote = self.input_tokens(), max(estimate_tokens(written) if written else 0, len(self._chunks))
        return Tokens(1, read, wrote, read + wrote, estimated_requests=1)


def sdk_usage(tokens: Tokens) -> Usage:
    usage = Usage(
        requests=tokens.requests, input_tokens=tokens.input, output_tokens=tokens.output, total_tokens=tokens.total
    )
    usage.input_tokens_details.cached_tokens = tokens.cached
    usage.output_tokens_details.reasoning_tokens = tokens.reasoning
    return usage


def count_in(source: Any, *path: str) -> int:
    """A count in JSON data or in an object, or 0 if there is no plausible one at this path."""
    for name in path:
        source = source.get(name) if isinstance(source, dict) else getattr(source, name, None)
    return int(source) if isinstance(source, int | float) and 0 <= source <= _MOST_TOKENS else 0


def tokens_in(usage: Any) -> Tokens:
    read, wrote = count_in(usage, "input_tokens"), count_in(usage, "output_tokens")
    return Tokens(
        requests=1,
        input=read,
        output=wrote,
        total=count_in(usage, "total_tokens") or read + wrote,
        cached=min(count_in(usage, "input_tokens_details", "cached_tokens"), read),
        reasoning=count_in(usage, "output_tokens_details", "reasoning_tokens"),
    )
