"""The keys and rows of files. All of one owner's are under one prefix of the bucket, and in one partition."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sinan_core.stores.head import Head, SessionKey
from sinan_core.stores.rows import digest
from sinan_core.stores.tables.table import Row, Write
from sinan_core.types.files import FileInfo


def files_pk(owner: str) -> str:
    return f"files#{digest(owner)}"


def upload_key(owner: str, file_id: str) -> str:
    return f"uploads/{digest(owner)}/{file_id}"


def folder_of(session: SessionKey) -> str:
    return f"files/{digest(session.owner)}/{session.digest}/"


def new_key(head: Head, run_id: str) -> str:
    """No key is written twice. The floor tells a deleted session's files from those of a later one of the same id."""
    return f"{folder_of(head.key)}{head.floor}/{digest(run_id)}/{secrets.token_hex(8)}"


def floor_of(key: str) -> int:
    return int(key.split("/")[3])


@dataclass(frozen=True)
class Copy:
    """A file's content at one key: an upload, or the copy that one run holds.

    Each run has its own, so that it can go with that run's turn whatever becomes of others with the same file.
    """

    pk: str
    key: str
    info: FileInfo
    held_in: Literal["bucket", "table"]
    expires: int | None
    kept: bool = False
    """Until then it is provisional, and expires within a day."""

    @classmethod
    def from_row(cls, row: Row) -> Copy:
        return cls(row["pk"], row["key"], FileInfo.parse(row), row["held_in"], row.get("expires"), "kept" in row)

    @property
    def is_upload(self) -> bool:
        return self.key.startswith("uploads/")

    def is_held_by(self, run_id: str) -> bool:
        return f"/{digest(run_id)}/" in self.key

    def writes(self, kind: Literal["put", "delete"], expect: Mapping[str, Any] | None = None) -> list[Write]:
        """It has two rows: one is found by the file's id, and the other by its session."""
        state = {"key": self.key, "held_in": self.held_in, "expires": self.expires, "kept": 1 if self.kept else None}
        fields = {**self.info.to_dict(), **state} if kind == "put" else {}
        return [Write(kind, self.pk, sk, fields, expect or {}) for sk in (f"{self.info.file_id}#{self.key}", self.key)]
