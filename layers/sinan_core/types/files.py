"""Files that users attach to messages, and that tools return."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NotRequired, Self, cast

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

    def as_part(self) -> FilePart:
        return cast(FilePart, {"type": "file", **self.to_dict()})


@dataclass(frozen=True)
class File:
    """A file with its content: a part of a message in the library, or what a tool returns to give the user a file."""

    data: bytes = field(repr=False)
    media_type: str = ""
    """Left out, it goes by the name's extension."""
    name: str | None = None

    def __post_init__(self) -> None:
        if not (
            isinstance(self.data, bytes) and isinstance(self.media_type, str) and isinstance(self.name, str | None)
        ):
            raise TypeError("A File has bytes as its data, and text as its media type and name. Encode text first.")

    @classmethod
    def from_path(cls, path: str | Path, media_type: str = "") -> Self:
        return cls(Path(path).read_bytes(), media_type, Path(path).name)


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
