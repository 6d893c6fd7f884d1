"""The few operations that Sinan needs from a place for large bytes, and the table as such a place."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, Protocol

from sinan_core.stores.rows import Rows
from sinan_core.stores.tables.table import Write

PIECE_BYTES = 378_000
"""It fits in a row. It is a multiple of 3, so that the base64 of the pieces is that of the whole."""


class Start(NamedTuple):
    """How a blob begins."""

    data: bytes
    size: int
    """Of the whole blob."""
    version: str | None = None


class Blobs(Protocol):
    """Synchronous and thread-safe. Failures are `StorageUnavailable`.

    A new blob is provisional: where there are lifecycle rules, they remove it unless it is kept within a day.
    """

    def put(self, key: str, data: bytes) -> None: ...

    def copy(self, source: str, key: str, version: str | None = None) -> bool:
        """False if the source is gone, or is no longer that version."""

    def keep(self, key: str) -> None: ...

    def start(self, key: str, length: int) -> Start | None: ...

    def pieces(self, key: str) -> Iterator[bytes]:
        """Each but the last has `PIECE_BYTES`. There are none if the blob is gone."""

    def keys(self, prefix: str) -> Iterator[str]: ...

    def delete(self, key: str) -> None: ...


class TableBlobs:
    """Blobs as part rows, for a program that has no bucket. The first two parts of a key name the partition."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def put(self, key: str, data: bytes) -> None:
        pk, prefix = _place(key)
        for number, start in enumerate(range(0, len(data), PIECE_BYTES)):
            part = {"data": data[start : start + PIECE_BYTES], "size": len(data), "expires": self._rows.expiry()}
            self._rows.write(Write("put", pk, f"{prefix}#{number:04d}", part))

    def copy(self, source: str, key: str, version: str | None = None) -> bool:
        self.put(key, data := b"".join(self.pieces(source)))
        return bool(data)

    def keep(self, key: str) -> None:
        pass

    def start(self, key: str, length: int) -> Start | None:
        pk, prefix = _place(key)
        rows = list(islice(self._rows.with_prefix(pk, f"{prefix}#"), length // PIECE_BYTES + 1))
        return Start(b"".join(row["data"] for row in rows)[:length], rows[0]["size"]) if rows else None

    def pieces(self, key: str) -> Iterator[bytes]:
        pk, prefix = _place(key)
        return (row["data"] for row in self._rows.with_prefix(pk, f"{prefix}#"))

    def keys(self, prefix: str) -> Iterator[str]:
        folder = "/".join(prefix.split("/")[:2])
        names = (row["sk"].removeprefix("part#").rpartition("#")[0] for row in self._rows.with_prefix(*_place(prefix)))
        return (f"{folder}/{name}" for name in dict.fromkeys(names))

    def delete(self, key: str) -> None:
        pk, prefix = _place(key)
        self._rows.discard(pk, f"{prefix}#")


def _place(key: str) -> tuple[str, str]:
    kind, owner, rest = key.split("/", 2)
    return f"{kind}#{owner}", f"part#{rest}"
