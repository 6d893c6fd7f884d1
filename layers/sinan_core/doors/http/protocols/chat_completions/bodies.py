"""The shapes of the OpenAI-compatible routes."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, WithJsonSchema

from sinan_core.doors.http.protocols.attachments import file_at
from sinan_core.doors.http.protocols.openai_clients import Auto, Unset, only
from sinan_core.doors.messages import Strict
from sinan_core.types.sessions import Part, TextPart

MAX_MESSAGES = 10_000


_Empty = Annotated[Any, only([], {}), WithJsonSchema({"enum": [None, [], {}]})]
_Zero = Annotated[Any, only(0), WithJsonSchema({"enum": [None, 0, False]})]


class CompletionText(Strict, extra="ignore"):
    type: Literal["text"]
    text: str

    def as_part(self) -> Part:
        return TextPart(type="text", text=self.text)


class ImageUrl(Strict, extra="ignore"):
    url: str = Field(description="A data URL, or the id of an upload.")


class CompletionImage(Strict, extra="ignore"):
    type: Literal["image_url"]
    image_url: ImageUrl

    def as_part(self) -> Part:
        return file_at(self.image_url.url)


class FileContent(Strict, extra="ignore"):
    file_id: str | None = None
    file_data: str | None = Field(None, description="A data URL.")
    filename: str | None = None


class CompletionFile(Strict, extra="ignore"):
    type: Literal["file"]
    file: FileContent

    def as_part(self) -> Part:
        return file_at(self.file.file_id or self.file.file_data or "", self.file.filename)


_Content = Annotated[CompletionText | CompletionImage | CompletionFile, Field(discriminator="type")]


class ChatMessage(Strict, extra="ignore"):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Content] | None = None
    tool_calls: _Empty = None
    function_call: Unset = None
    audio: Unset = None

    def parts(self) -> list[Part]:
        if isinstance(self.content, str):
            return [TextPart(type="text", text=self.content)]
        return [part.as_part() for part in self.content or ()]


class StreamOptions(Strict, extra="ignore"):
    include_usage: bool | None = None


class CompletionBody(Strict, extra="ignore"):
    """Other keys are ignored: those of a front end, and limits and tuning, for which the agent's own settings apply."""

    model: str = Field(description="The agent's name.")
    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)

    # These would change the form of the answer, so asking for one is refused.
    n: Literal[1] | None = None
    response_format: dict[Literal["type"], Literal["text"]] | None = None
    modalities: list[Literal["text"]] | None = None
    tools: _Empty = None
    functions: _Empty = None
    stop: _Empty = None
    tool_choice: Auto = None
    function_call: Auto = None
    logprobs: _Zero = None
    top_logprobs: _Zero = None
    audio: Unset = None
    web_search_options: Unset = None


class Completion(Strict):
    id: str = Field(description="The run's id.")
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[dict[str, Any]]
    usage: dict[str, Any]


class Model(Strict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class Models(Strict):
    object: Literal["list"]
    data: list[Model]
