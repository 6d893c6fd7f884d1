"""Storing, finding and removing files."""

from __future__ import annotations

import base64
import math
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from io import BytesIO
from mmap import mmap
from typing import TYPE_CHECKING, Any, TypeVar

from sinan_core.errors import Refusal
from sinan_core.stores.files.blobs import Blobs, TableBlobs
from sinan_core.stores.files.copies import Copy, files_pk, floor_of, folder_of, new_key, upload_key
from sinan_core.stores.head import Head, SessionKey
from sinan_core.stores.rows import Rows
from sinan_core.stores.tables.table import Write
from sinan_core.types.files import File, FileInfo

if TYPE_CHECKING:
    from sinan_core.stores.files.bucket import Bucket

T = TypeVar("T")

PROVISIONAL_SECONDS = 86_400
"""As in the template's lifecycle rules, which never remove an object sooner."""

_NOT_WORTH_RENEWING_SECONDS = 3600

_FILE_ID = re.compile(r"file_[0-9a-f]{32}")
_NO_BUCKET = (
    "Files need a bucket, and SINAN_BUCKET names none. Add FileBucket, FileBucketPolicy, the variable SINAN_BUCKET and "
    "RunPolicy's statements for s3 to template.yaml, from a project that this version's `sinan init` has made."
)


class Files:
    """Content goes into the bucket, or else into the table. With `needs_bucket`, it is refused instead.

    A copy begins as provisional and is kept once a stored run names it, so that a crash in between leaves nothing.
    """

    def __init__(self, rows: Rows, bucket: Bucket | None = None, *, needs_bucket: bool = False) -> None:
        self._rows = rows
        self._table = TableBlobs(rows)
        self._needs_bucket = needs_bucket
        self.bucket = bucket

    def the_bucket(self) -> Bucket:
        if self.bucket is None:
            raise Refusal("files_not_set_up", _NO_BUCKET)
        return self.bucket

    def check_set_up(self) -> None:
        if self._needs_bucket:
            self.the_bucket()

    def blobs_of(self, copy: Copy) -> Blobs:
        return self._table if copy.held_in == "table" else self.the_bucket()

    def expect_upload(self, owner: str, media_type: str, name: str, size: int) -> Copy:
        info = FileInfo(f"file_{secrets.token_hex(16)}", media_type, name, size)
        upload = Copy(files_pk(owner), upload_key(owner, info.file_id), info, "bucket", self._tomorrow())
        self._rows.write(*upload.writes("put"))
        return upload

    def find(
        self, owner: str, file_id: str, session: SessionKey | None = None, but: Collection[str] = ()
    ) -> Copy | None:
        """The session's copy. Without one, any of the owner's, and the upload only if there is no other.

        `but` has the ids of runs whose copies do not count.
        """
        prefix = f"{file_id}#{folder_of(session) if session else ''}"
        copies = self._listed(owner, prefix) if _FILE_ID.fullmatch(file_id) else ()
        counted = (copy for copy in copies if not any(map(copy.is_held_by, but)))
        live = (copy for copy in counted if not self._rows.clock.has_passed(copy.expires))
        return min(live, key=lambda copy: (copy.is_upload, not copy.kept, -(copy.expires or math.inf)), default=None)

    def in_session(self, session: SessionKey) -> list[Copy]:
        copies = self._listed(session.owner, folder_of(session))
        return [copy for copy in copies if not self._rows.clock.has_passed(copy.expires)]

    def whole(self, session: SessionKey, file_id: str, but: Collection[str] = ()) -> File | None:
        """`None` if the session has no such file, or has it in a bucket that is not known here."""

        def read() -> File | None:
            if not (copy := self._readable(session, file_id, but)):
                return None
            content = BytesIO(bytes(copy.info.size))  # joining the pieces would need twice the memory
            content.writelines(self.blobs_of(copy).pieces(copy.key))
            is_whole = content.tell() == copy.info.size
            return File(content.getvalue(), copy.info.media_type, copy.info.name) if is_whole else None

        return self._rows.patiently(read)

    def in_base64(self, session: SessionKey, file_id: str) -> mmap | None:
        """In mapped memory, which goes back to the system at once. malloc would keep it, for each thread."""

        def read() -> mmap | None:
            if not (copy := self._readable(session, file_id)):
                return None
            content = mmap(-1, (copy.info.size + 2) // 3 * 4)
            for piece in self.blobs_of(copy).pieces(copy.key):
                content.write(base64.b64encode(piece))
            return content if content.tell() == len(content) else None

        return self._rows.patiently(read)

    def add(self, head: Head, run_id: str, info: FileInfo, data: bytes) -> Copy:
        self.check_set_up()
        held_in: Any = "bucket" if self.bucket else "table"
        copy = Copy(files_pk(head.key.owner), new_key(head, run_id), info, held_in, self._tomorrow())
        self._rows.patiently(lambda: self.blobs_of(copy).put(copy.key, data))
        self._rows.write(*copy.writes("put"))
        return copy

    def add_copy(self, head: Head, run_id: str, source: Copy, version: str | None = None) -> Copy | None:
        """`None` if the source is gone, or is no longer that version."""
        if source.is_upload and not self._pin(source, version):
            return None
        copy = replace(source, key=new_key(head, run_id), expires=self._tomorrow(), kept=False)
        if not self._rows.patiently(lambda: self.blobs_of(copy).copy(source.key, copy.key, version)):
            return None
        self._rows.write(*copy.writes("put"))
        return copy

    def keep(self, copies: Iterable[Copy], expires: int | None) -> None:
        def keep_one(copy: Copy) -> None:
            self._rows.patiently(lambda: self.blobs_of(copy).keep(copy.key))
            kept = replace(copy, expires=expires, kept=True)
            self._rows.try_write(*kept.writes("put", {"key": copy.key}))

        side_by_side(keep_one, [copy for copy in copies if not copy.kept])

    def keep_for_run(self, session: SessionKey, run_id: str, file_ids: Collection[str], *, renew: bool = False) -> None:
        """Keep the run's copies of these files. The uploads that any of its copies were made from go.

        `renew` is for a run that ends. Its turn's retention counts from now, and a lifecycle rule's from the copying.
        """
        held = _one_of_each(copy for copy in self.in_session(session) if copy.is_held_by(run_id))
        if new := {copy.info.file_id for copy in held if not copy.kept}:
            self.remove([upload for upload in self._listed(session.owner, "uploads/") if upload.info.file_id in new])
        wanted, expires = [copy for copy in held if copy.info.file_id in file_ids], self._rows.expiry()
        if renew and expires:
            wanted = side_by_side(partial(self._lasting_until, expires, session, run_id), wanted)
        self.keep(wanted, expires)

    def prune(self, session: SessionKey, run_id: str, wanted: Collection[str]) -> None:
        """Leave a run that has ended with one copy of each of the wanted files, and with no other."""
        held = [copy for copy in self.in_session(session) if copy.is_held_by(run_id)]
        staying = [copy for copy in _one_of_each(held) if copy.info.file_id in wanted]
        self.remove([copy for copy in held if copy not in staying])

    def remove(self, copies: Iterable[Copy]) -> None:
        def remove_one(copy: Copy) -> None:
            self._rows.patiently(lambda: self.blobs_of(copy).delete(copy.key))
            self._rows.write(*copy.writes("delete"))

        side_by_side(remove_one, copies)

    def remove_session(self, session: SessionKey, floor: int) -> None:
        """Remove the files from before the session had this floor, also content whose rows have expired."""
        folder = folder_of(session)
        self.remove(copy for copy in self._listed(session.owner, folder) if floor_of(copy.key) < floor)
        places: list[Blobs] = [self._table, self.bucket] if self.bucket else [self._table]
        for blobs in places:
            side_by_side(blobs.delete, [key for key in blobs.keys(folder) if floor_of(key) < floor])

    def remove_strays(self, head: Head) -> None:
        """For a session that a crash kept from beginning. In a bucket, a lifecycle rule sees to its files."""
        if not (self.bucket or self._needs_bucket):
            self.remove_session(head.key, head.floor + 1)

    def _lasting_until(self, expires: int, session: SessionKey, run_id: str, copy: Copy) -> Copy:
        if not (copy.kept and copy.expires and copy.expires < expires - _NOT_WORTH_RENEWING_SECONDS):
            return copy
        return self.add_copy(Head(session, floor=floor_of(copy.key)), run_id, copy) or copy

    def _pin(self, upload: Copy, version: str | None) -> bool:
        """An id stands for one content, or a model might get a copy other than the one that a guardrail has judged."""
        pin = Write("update", upload.pk, upload.key, {"version": version}, {"key": upload.key, "version": None})
        return (
            bool(self._rows.try_write(pin)) or (self._rows.get(upload.pk, upload.key) or {}).get("version") == version
        )

    def _readable(self, session: SessionKey, file_id: str, but: Collection[str] = ()) -> Copy | None:
        copy = self.find(session.owner, file_id, session, but)
        return copy if copy and (copy.held_in == "table" or self.bucket) else None

    def _listed(self, owner: str, prefix: str) -> Iterator[Copy]:
        return map(Copy.from_row, self._rows.patiently(lambda: list(self._rows.with_prefix(files_pk(owner), prefix))))

    def _tomorrow(self) -> int:
        tomorrow = int(self._rows.clock.now()) + PROVISIONAL_SECONDS
        return min(tomorrow, self._rows.expiry() or tomorrow)


def side_by_side(work: Callable[[Any], T], inputs: Iterable[Any]) -> list[T]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(work, inputs))


def _one_of_each(copies: Iterable[Copy]) -> Collection[Copy]:
    """A request or a tool call that was repeated has made several."""
    return {
        copy.info.file_id: copy for copy in sorted(copies, key=lambda copy: (copy.kept, copy.expires or math.inf))
    }.values()
