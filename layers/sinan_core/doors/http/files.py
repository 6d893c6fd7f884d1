"""Routes for files. Their content never passes through here: clients send it to the bucket, and get it from there."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote

from pydantic import Field

from sinan_core.doors.http.exchange import Exchange, route
from sinan_core.doors.http.operations import operation
from sinan_core.doors.messages import FileName, MediaType, Strict
from sinan_core.errors import NotFound, Refusal
from sinan_core.runtime.files import kinds
from sinan_core.stores.store import Store
from sinan_core.types.files import Download, Upload

UPLOAD_SECONDS = 900
DOWNLOAD_SECONDS = 300


class UploadBody(Strict):
    media_type: MediaType
    size: int = Field(ge=1, description="In bytes. The upload takes no more.")
    name: FileName | None = None


@operation(body=UploadBody, answer=Upload)
async def create_upload(exchange: Exchange) -> Any:
    """Where to upload a file. A message can then attach it by its id, within a day."""
    store, body = exchange.runtime.store, await exchange.body(UploadBody)
    bucket, now = store.files.the_bucket(), store.clock.now()
    media_type, name = kinds.described(body.media_type, body.name)
    kinds.check_allowed(media_type, name, body.size)
    upload = await store.call(store.files.expect_upload, exchange.identity.owner, media_type, name, body.size)
    url, fields = await store.call(bucket.upload_form, upload.key, media_type, body.size, UPLOAD_SECONDS)
    return Upload(upload.info.file_id, url, fields, int(now) + UPLOAD_SECONDS)


@operation(answer=Download)
async def get_file(exchange: Exchange) -> Any:
    """A file that has been attached or that a tool has returned, with a short-lived address of its content."""
    store = exchange.runtime.store
    return await store.call(download_of, store, exchange.identity.owner, exchange.request.path_params["file_id"])


def download_of(store: Store, owner: str, file_id: str) -> Download:
    """It blocks, as the store's parts do."""
    bucket, now = store.files.the_bucket(), store.clock.now()
    copy = store.files.find(owner, file_id)
    if copy is None or copy.held_in != "bucket":
        raise NotFound("file")
    if copy.is_upload:  # nothing has checked its content
        raise Refusal("file_not_found", "An upload can be downloaded once a message has attached it.")
    headers = kinds.safe_to_serve(copy.info.media_type), _as_attachment(copy.info.name)
    url = bucket.download_url(copy.key, *headers, DOWNLOAD_SECONDS)
    return Download(**vars(copy.info), url=url, expires_at=int(now) + DOWNLOAD_SECONDS)


def _as_attachment(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9 ._()-]", "_", name)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"


routes = [route("POST", "/v1/files", create_upload), route("GET", "/v1/files/{file_id}", get_file)]
