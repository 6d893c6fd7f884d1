"""A new message's files: all are checked, then stored, and references take their place."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from sinan_core.errors import NotFound, Refusal, StorageUnavailable
from sinan_core.items import Item, parts_of
from sinan_core.runtime.files import kinds
from sinan_core.runtime.request import RunRequest, new_run_id
from sinan_core.stores.files.copies import Copy
from sinan_core.stores.files.files import side_by_side
from sinan_core.stores.head import Head, SessionKey
from sinan_core.stores.rows import digest
from sinan_core.stores.store import Store, off_loop
from sinan_core.types.files import FileInfo

MAX_FILES_A_MESSAGE = 20
MAX_FILES_A_REQUEST = 100
"""With those of a history that the client supplies."""

_FILE_PARTS = ("file", "input_image", "input_file")
_ONLY_CONTENT = "Sinan fetches no URL. Send the file's content in base64, or upload it with POST /v1/files."


class _Checked(NamedTuple):
    info: FileInfo
    source: bytes | Copy
    version: str | None = None
    """Of the source when it was checked. An upload can be overwritten."""


def file_parts_of(request: RunRequest) -> list[Mapping[str, Any]]:
    """Those of the message, and then those of the history that came with it."""
    own = () if isinstance(request.message, str) else request.message
    supplied = (part for item in request.history or () for part in parts_of(item))
    return [part for part in (*own, *supplied) if part.get("type") in _FILE_PARTS]


@asynccontextmanager
async def attached(store: Store, request: RunRequest) -> AsyncIterator[RunRequest]:
    """The request with references alone, for a block that has it accepted."""
    run_id = request.run_id or new_run_id()
    request, copies = await off_loop(_attach, store, replace(request, run_id=run_id), run_id)
    try:
        yield request
    except Refusal:
        await store.call(_settle, store, request, run_id, copies)
        raise
    await store.call(_settle, store, request, run_id, copies)


def _settle(store: Store, request: RunRequest, run_id: str, copies: list[Copy]) -> None:
    """An attempt keeps its run's files, but a run that waits in line may have none for days.

    After a failure here the copies are still provisional, and so are kept by an attempt or a repeat, or else expire.
    """
    with suppress(StorageUnavailable):
        record = store.runs.get(request.identity.owner, run_id)
        if record is None or record.fingerprint != request.record(run_id).fingerprint:
            store.files.remove(copies)
        elif record.status == "queued":
            store.files.keep_for_run(record.session, run_id, {part["file_id"] for part in file_parts_of(request)})


def _attach(store: Store, request: RunRequest, run_id: str) -> tuple[RunRequest, list[Copy]]:
    """The request with references alone, and the provisional copies that it needs.

    Nothing is looked up or stored for a run that exists: the request can then only be a repeat, or a conflict.
    """
    store.files.check_set_up()
    owner, parts = request.identity.owner, file_parts_of(request)
    _check_amounts(request, len(parts))
    inline = {id(part): _decoded(owner, part) for part in parts if not part.get("file_id")}
    file_ids = {id(part): part.get("file_id") or inline[id(part)].info.file_id for part in parts}
    as_a_repeat = _with_parts(request, {at: {"type": "file", "file_id": each} for at, each in file_ids.items()})
    if store.runs.get(owner, run_id):
        return as_a_repeat, []
    checked = {each.info.file_id: each for each in inline.values()}
    stored = [each for each in dict.fromkeys(file_ids.values()) if each not in checked]
    try:
        checked |= zip(stored, side_by_side(partial(_looked_up, store, owner), stored), strict=True)
        head = store.line.head(SessionKey(owner, request.session_for(run_id)))
        copies = _store(store, head, run_id, list(checked.values()))
    except Refusal:
        if store.runs.get(owner, run_id):  # the same request has come twice at once, and the other has used the upload
            return as_a_repeat, []
        raise
    return _with_parts(request, {at: checked[each].info.as_part() for at, each in file_ids.items()}), copies


def _check_amounts(request: RunRequest, count: int) -> None:
    if len(file_parts_of(replace(request, history=None))) > MAX_FILES_A_MESSAGE:
        raise Refusal("too_many_files", f"A message may have {MAX_FILES_A_MESSAGE} files.")
    if count > MAX_FILES_A_REQUEST:
        raise Refusal("too_many_files", f"A request may have {MAX_FILES_A_REQUEST} files, with those of its history.")


def _decoded(owner: str, part: Mapping[str, Any]) -> _Checked:
    """Its id is made of its content, so that a request which is sent again is the same request."""
    media_type, data = _content_of(part)
    media_type, name = kinds.described(media_type, part.get("name") or part.get("filename"))
    if isinstance(data, str):
        try:
            data = base64.b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise Refusal("invalid_file", f"The content of {name!r} is not base64. {_ONLY_CONTENT}") from None
    file_id = f"file_{digest(owner, media_type, name, hashlib.sha256(data).hexdigest())}"
    info = FileInfo(file_id, media_type, name, len(data))
    kinds.check_content(info, data)
    return _Checked(info, data)


def _content_of(part: Mapping[str, Any]) -> tuple[str, str | bytes]:
    """A part's media type, and its content in base64 or, from the library, as bytes."""
    given = next((part[key] for key in ("data", "image_url", "file_data") if part.get(key) is not None), None)
    if isinstance(given, str) and given[:5].lower() == "data:":
        header, _, data = given[5:].partition(",")
        if not header.lower().endswith(";base64"):
            raise Refusal("invalid_file", "A data URL must be in base64.")
        return part.get("media_type") or header, data
    if part["type"] == "input_image" or not isinstance(given, str | bytes):
        raise Refusal("invalid_file", _ONLY_CONTENT)
    return part.get("media_type", ""), given


def _looked_up(store: Store, owner: str, file_id: str) -> _Checked:
    if not (source := store.files.find(owner, file_id)):
        raise NotFound("file")
    said, blobs = source.info, store.files.blobs_of(source)
    start = store.rows.patiently(lambda: blobs.start(source.key, kinds.bytes_to_check(said.media_type)))
    if start is None and source.is_upload:
        raise Refusal("file_not_uploaded", f"{said.name!r} was never uploaded. Send its content to the upload's url.")
    if start is None:
        raise NotFound("file")
    if start.size > said.size:
        raise Refusal("file_too_large", f"{said.name!r} is larger than the {said.size:,} bytes that were announced.")
    info = replace(said, size=start.size, tool=None)
    kinds.check_content(info, start.data)
    return _Checked(info, replace(source, info=info), start.version)


def _store(store: Store, head: Head, run_id: str, files: list[_Checked]) -> list[Copy]:
    made: list[Copy] = []

    def store_one(file: _Checked) -> None:
        if isinstance(file.source, bytes):
            made.append(store.files.add(head, run_id, file.info, file.source))
        elif copy := store.files.add_copy(head, run_id, file.source, file.version):
            made.append(copy)
        else:
            raise Refusal(
                "file_changed", f"{file.info.name!r} has changed since it was first attached. Upload it anew."
            )

    try:
        side_by_side(store_one, files)
    except Exception:
        with suppress(StorageUnavailable):
            store.files.remove(made)
        raise
    return made


def _with_parts(request: RunRequest, references: Mapping[int, Any]) -> RunRequest:
    """`references` has the new part for each old one, by the identity of that object."""

    def swapped(parts: Any) -> Any:
        return [references.get(id(part), part) for part in parts] if isinstance(parts, list) else parts

    def item_with(item: Item) -> Item:
        return {key: swapped(value) if key in ("content", "output") else value for key, value in item.items()}

    history = request.history and [item_with(item) for item in request.history]
    return replace(request, message=swapped(request.message), history=history)
