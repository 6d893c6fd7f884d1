"""The shapes of the OpenAI-compatible routes."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, WithJsonSchema
from pydantic_core import PydanticCustomError

from sinan_core.doors.messages import Strict

MAX_MESSAGES = 10_000


def _only(*neutral: Any) -> AfterValidator:
    """An unsupported parameter passes with a value that asks for nothing, since many clients always send one."""

    def check(value: Any) -> Any:
        if value is not None and value not in neutral:
            raise PydanticCustomError("unsupported", "not supported, as the agent's own settings apply; leave it out")
        return value

    return AfterValidator(check)


_Unset = Annotated[Any, _only(), WithJsonSchema({"type": "null"})]
_Empty = Annotated[Any, _only([], {}), WithJsonSchema({"enum": [None, [], {}]})]
_Zero = Annotated[Any, _only(0), WithJsonSchema({"enum": [None, 0, False]})]
_Auto = Annotated[Any, _only("auto"), WithJsonSchema({"enum": [None, "auto"]})]


class TextPart(Strict, extra="ignore"):
    type: Literal["text"]
    text: str


class ChatMessage(Strict, extra="ignore"):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[TextPart] | None = None
    tool_calls: _Empty = None
    function_call: _Unset = None
    audio: _Unset = None

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else "\n".join(part.text for part in self.content or ())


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
    tool_choice: _Auto = None
    function_call: _Auto = None
    logprobs: _Zero = None
    top_logprobs: _Zero = None
    audio: _Unset = None
    web_search_options: _Unset = None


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
