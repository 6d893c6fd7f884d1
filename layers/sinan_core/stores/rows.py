"""What every stored row has in common: a format version, a write id, an expiry and payloads of any size."""

from __future__ import annotations

import hashlib
import json
import secrets
import time
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sinan_core.refusals import StorageUnavailable
from sinan_core.stores.tables.table import Conflict, Row, Table, Write

FORMAT = 1
LAST = "\x7f"
"""Sorts after every character used in a key."""

Payload = bytes | str
"""Text as stored: the bytes themselves, or the key prefix of the part rows that hold them."""

_INLINE_BYTES = 150_000  # two payloads fit in one 400 KB row
_PART_BYTES = 380_000
_COMPRESS_FROM = 600  # below one write unit there is nothing to save
_RETRY_DELAYS = (0.05, 0.3)


def now_ms() -> int:
    return int(time.time() * 1000)


def digest(*parts: object) -> str:
    """A key made of several ids. JSON keeps their borders, so that no id can pose as part of another."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def expired(expires: int | None) -> bool:
    """DynamoDB removes expired rows days late, so readers check for themselves."""
    return expires is not None and expires <= time.time()


class Rows:
    def __init__(self, table: Table, retention_days: float = 0) -> None:
        self.table = table
        self._retention = retention_days * 86_400

    def expiry(self) -> int | None:
        """When something stored now is to go, in epoch seconds."""
        return int(time.time() + self._retention) if self._retention else None

    def get(self, pk: str, sk: str) -> Row | None:
        row = self.table.get(pk, sk)
        return row and _readable(row)

    def scan(self, pk: str, low: str, high: str, *, reverse: bool = False) -> Iterator[Row]:
        return map(_readable, self.table.scan(pk, low, high, reverse=reverse))

    def write(self, *writes: Write) -> str:
        """Apply the writes once, and return the id that they leave in each row's `w`.

        A write can succeed and still report an error, and its retry then fails its own condition.
        Finding our id in the first row tells that case from a real conflict.
        """
        write_id = secrets.token_hex(8)
        stamped = [replace(write, fields={**write.fields, "v": FORMAT, "w": write_id}) for write in writes]
        for delay in (*_RETRY_DELAYS, None):
            try:
                self.table.write(stamped)
                break
            except Conflict as conflict:
                conflict.found = self.get(writes[0].pk, writes[0].sk)
                if conflict.found and conflict.found["w"] == write_id:
                    break
                raise
            except StorageUnavailable as error:
                if delay is None or not error.transient:
                    raise
                time.sleep(delay)
        return write_id

    def pack(self, pk: str, text: str, expires: int | None, group: str = "") -> Payload:
        """Parts are written first and stay unseen until a row names them, so any size is all or nothing."""
        data = text.encode("utf-8", "surrogatepass")
        data = b"z" + zlib.compress(data, 1) if len(data) >= _COMPRESS_FROM else b"t" + data
        if len(data) <= _INLINE_BYTES:
            return data
        prefix = f"part#{group}#{secrets.token_hex(8)}#"
        for number, start in enumerate(range(0, len(data), _PART_BYTES)):
            part = {"data": data[start : start + _PART_BYTES], "expires": expires}
            self.write(Write("put", pk, f"{prefix}{number:04d}", part))
        return prefix

    def unpack(self, pk: str, payload: Payload) -> str:
        data = payload if isinstance(payload, bytes) else b"".join(row["data"] for row in self._parts(pk, payload))
        try:
            return (data[1:] if data[:1] == b"t" else zlib.decompress(data[1:])).decode("utf-8", "surrogatepass")
        except zlib.error as error:
            raise StorageUnavailable("A stored record was deleted while it was being read.") from error

    def load(self, pk: str, payload: Payload) -> Any:
        return json.loads(self.unpack(pk, payload))

    def discard(self, pk: str, payload: Payload | None) -> None:
        """Delete the parts of a payload that no row names any more."""
        if isinstance(payload, str):
            for row in self._parts(pk, payload):
                self.write(Write("delete", pk, row["sk"]))

    def _parts(self, pk: str, prefix: str) -> Iterator[Row]:
        return self.scan(pk, prefix, prefix + LAST)


def _readable(row: Row) -> Row:
    if row.get("v") != FORMAT:
        raise StorageUnavailable(f"A record has format {row.get('v')}, and this version of Sinan reads {FORMAT}.")
    return row
