"""Files that users attach to messages, and that tools return."""

from dataclasses import dataclass
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from sinan_core.types.shape import Shape


class FilePart(TypedDict):
    """A stored file in a message. A client gives only `file_id`, and the stored message has the rest too."""

    type: Literal["file"]
    file_id: str
    media_type: NotRequired[str]
    name: NotRequired[str]
    size: NotRequired[int]


class InlineFilePart(TypedDict):
    """A file that comes with its message. It is stored, and a `FilePart` takes its place."""

    type: Literal["file"]
    media_type: str
    data: str
    """In base64."""
    name: NotRequired[str]


@dataclass(frozen=True)
class FileInfo(Shape):
    """A stored file, without its content."""

    file_id: str
    media_type: str
    name: str
    size: int
    """In bytes."""
    tool: str | None = None
    """The tool that returned it. An attachment has none."""


@dataclass(frozen=True)
class Upload(Shape):
    """Where to send a file: as a multipart form to `url`, with `fields` first and then the content as `file`."""

    file_id: str
    url: str
    fields: dict[str, str]
    expires_at: float
    """When `url` stops taking it, in epoch seconds."""


@dataclass(frozen=True, kw_only=True)
class Download(FileInfo):
    """A file, and an address that gives its content to anybody for a short while."""

    url: str
    expires_at: float
