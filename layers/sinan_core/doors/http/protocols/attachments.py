"""Files in a client's message. No address that a client names is ever fetched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sinan_core.doors.http.exchange import Exchange
from sinan_core.doors.http.files import download_of
from sinan_core.doors.http.protocols.parts import Attached
from sinan_core.errors import Refusal, StorageUnavailable
from sinan_core.items import Item
from sinan_core.types.files import FileInfo, FilePart, InlineFilePart
from sinan_core.types.sessions import Message, Part, text_in


def stored_file(file_id: str) -> FilePart:
    return FilePart(type="file", file_id=file_id)


def inline_file(media_type: str, data: str, name: str | None = None) -> InlineFilePart:
    part = InlineFilePart(type="file", media_type=media_type, data=data)
    if name:
        part["name"] = name
    return part


def file_at(url: str, name: str | None = None) -> FilePart | InlineFilePart:
    """`url` is a data URL in base64, or the id of an uploaded file."""
    if url.startswith("file_") and url.isascii() and url.replace("_", "").isalnum():
        return stored_file(url)
    head, _, data = url.partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        raise Refusal("invalid_request", "A file must be a base64 data URL or the id of an upload. No URL is fetched.")
    return inline_file(head.removeprefix("data:").partition(";")[0], data, name)


def message_of(parts: Sequence[Part]) -> Message:
    """Raises a `Refusal` if it is empty."""
    kept = [part for part in parts if part["type"] != "text" or part["text"].strip()]
    texts = [part["text"] for part in kept if part["type"] == "text"]
    if not kept:
        raise Refusal("invalid_request", "messages: the user's message is empty")
    return "\n".join(texts) if len(texts) == len(kept) else kept


def history_item(role: str, parts: Sequence[Part]) -> Item | None:
    """An earlier message that the client supplies, unless it is empty. Only the user's may hold files."""
    text = text_in(list(parts))
    files = [_as_input(part) for part in parts if part["type"] == "file" and role == "user"]
    if not files:
        return {"role": role, "content": text} if text.strip() else None
    return {"role": role, "content": [*([{"type": "input_text", "text": text}] if text.strip() else []), *files]}


def _as_input(file: Mapping[str, Any]) -> Item:
    if "data" not in file:
        return {"type": "input_file", "file_id": file["file_id"]}
    url = f"data:{file['media_type']};base64,{file['data']}"
    if file["media_type"].startswith("image/"):
        return {"type": "input_image", "image_url": url}
    return {"type": "input_file", "file_data": url, "filename": file.get("name", "file")}


async def with_address(exchange: Exchange, file: FileInfo) -> Attached:
    store = exchange.runtime.store
    try:
        return Attached(file, (await store.call(download_of, store, exchange.identity.owner, file.file_id)).url)
    except (Refusal, StorageUnavailable):  # no reason to lose the rest of the answer
        return Attached(file)
