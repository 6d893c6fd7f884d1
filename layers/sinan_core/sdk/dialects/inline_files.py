"""Sending files to a model with one copy of their base64 in memory.

A data URL would be copied by the SDK, by the JSON encoder and by the transport. So they all get a short stand-in, and
the content takes its place as the request's body is written.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from mmap import mmap
from typing import Any

from openai import AsyncOpenAI

from sinan_core.items import Item, parts_in, parts_of, with_parts

_CHUNK_BYTES = 256 * 1024


class InlineFile(str):
    """A data URL that has a random token in place of its content."""

    token: bytes
    base64: mmap | bytes

    @classmethod
    def of(cls, media_type: str, base64: mmap) -> InlineFile:
        token = secrets.token_hex(16)
        file = cls(f"data:{media_type};base64,{token}")
        file.token, file.base64 = token.encode(), base64
        return file

    def in_full(self) -> str:
        return self.removesuffix(self.token.decode()) + str(self.base64, "ascii")

    def __deepcopy__(self, memo: Any) -> InlineFile:
        return self


def inline_files_in(items: Sequence[Item]) -> list[InlineFile]:
    values = (value for _, part in parts_in(items) for value in part.values())
    return [value for value in values if isinstance(value, InlineFile)]


def in_full(items: Sequence[Item]) -> list[Item]:
    """With true data URLs, for a model that makes its own requests."""

    def whole(part: Item) -> Item:
        return {key: value.in_full() if isinstance(value, InlineFile) else value for key, value in part.items()}

    return [with_parts(item, list(map(whole, parts_of(item)))) if inline_files_in([item]) else item for item in items]


@contextmanager
def splicing(client: AsyncOpenAI, files: Sequence[InlineFile]) -> Iterator[AsyncOpenAI]:
    """A client whose requests have these files' content."""
    if not files:
        yield client
        return
    by_token, built = {file.token: file for file in files}, []
    is_signed = vars(client).get("_provider_runtime") is not None  # Bedrock's signature needs the body in one piece

    def build_request(*args: Any, **kwargs: Any) -> Any:
        short = client._build_request(*args, **kwargs)
        body = _Body([by_token.get(part, part) for part in re.split(b"(%b)" % b"|".join(by_token), short.content)])
        short.headers["Content-Length"] = str(sum(map(len, body.pieces())))
        content = b"".join(body.pieces()) if is_signed else body
        built.append(
            type(short)(short.method, short.url, headers=short.headers, content=content, extensions=short.extensions)
        )
        return built[-1]

    own = client.copy()
    vars(own)["_build_request"] = build_request
    try:
        yield own
    finally:  # a request is in a cycle with its response, and would hold its body until the collector next runs
        for request in built:
            vars(request).update(_content=b"", stream=None)


class _Body:
    """It can be sent more than once."""

    def __init__(self, parts: list[InlineFile | bytes]) -> None:
        self._parts = parts

    def pieces(self) -> list[mmap | bytes]:
        return [part.base64 if isinstance(part, InlineFile) else part for part in self._parts]

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self.pieces():
            for start in range(0, len(piece), _CHUNK_BYTES):
                yield piece[start : start + _CHUNK_BYTES]
