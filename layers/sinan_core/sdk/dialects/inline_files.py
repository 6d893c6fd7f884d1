"""Sending files to a model with one copy of their base64 in memory.

A data URL would be copied by the SDK, by the JSON encoder and by the transport. So they all get a short stand-in, and
the content takes its place as the request's body is written.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from openai import AsyncOpenAI

from sinan_core.items import Item, parts_of, with_parts


class InlineFile(str):
    """A data URL that has a random token in place of its content."""

    token: bytes
    pieces: list[bytes]
    """Of the content's base64."""

    @classmethod
    def of(cls, media_type: str, pieces: list[bytes]) -> InlineFile:
        token = secrets.token_hex(16)
        file = cls(f"data:{media_type};base64,{token}")
        file.token, file.pieces = token.encode(), pieces
        return file

    def in_full(self) -> str:
        return self.removesuffix(self.token.decode()) + b"".join(self.pieces).decode()


def inline_files_in(items: Sequence[Item]) -> list[InlineFile]:
    values = (value for item in items for part in parts_of(item) for value in part.values())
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
    contents, body = {file.token: file.pieces for file in files}, _Pieces()
    is_signed = vars(client).get("_provider_runtime") is not None  # Bedrock's signature needs the body in one piece

    def build_request(*args: Any, **kwargs: Any) -> Any:
        request = client._build_request(*args, **kwargs)
        between = re.split(b"(%b)" % b"|".join(contents), request.content)
        body.pieces = [piece for part in between for piece in contents.get(part, [part])]
        request.headers["Content-Length"] = str(sum(map(len, body.pieces)))
        content = b"".join(body.pieces) if is_signed else body
        return type(request)(
            request.method, request.url, headers=request.headers, content=content, extensions=request.extensions
        )

    own = client.copy()
    vars(own)["_build_request"] = build_request
    try:
        yield own
    finally:  # the client and the request are in cycles, and would hold the content until the collector next runs
        contents.clear()
        body.pieces = []


class _Pieces:
    """A body that can be sent more than once."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self.pieces:
            yield piece
