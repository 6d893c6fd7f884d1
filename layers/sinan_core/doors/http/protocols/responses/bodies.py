"""What a Responses client sends."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from sinan_core.doors.http.protocols.attachments import file_at
from sinan_core.doors.http.protocols.openai_clients import Auto, Unset, only
from sinan_core.doors.http.protocols.parts import QUESTION_TOOL
from sinan_core.doors.http.protocols.responses.ids import ResponseId
from sinan_core.doors.messages import Id, JsonObject, Strict
from sinan_core.errors import Refusal
from sinan_core.types.runs import ClientTool
from sinan_core.types.sessions import OnBusy, Part, TextPart

SERVER_LABEL = "sinan"
"""The agent's own tools appear as those of an MCP server with this label."""
MAX_ITEMS = 10_000


class InputPart(Strict, extra="ignore"):
    type: Literal["input_text", "output_text", "refusal", "input_image", "input_file", "reasoning_text"]
    text: str = ""
    image_url: str | None = None
    file_id: str | None = None
    file_data: str | None = None
    filename: str | None = None

    def as_part(self) -> Part:
        if self.type in ("input_image", "input_file"):
            return file_at(self.file_id or self.image_url or self.file_data or "", self.filename)
        return TextPart(type="text", text=self.text)


class InputItem(Strict, extra="ignore"):
    """A message, a call's output or an approval's response. Of any other item only the id is read."""

    type: str | None = None
    id: str | None = None
    role: Literal["user", "assistant", "system", "developer"] | None = None
    content: str | list[InputPart] | None = None
    call_id: str | None = None
    output: Any = None
    approval_request_id: str | None = None
    approve: bool | None = None
    reason: str | None = Field(default=None, max_length=2000)

    @property
    def is_a_reply(self) -> bool:
        return self.type in ("function_call_output", "mcp_approval_response")

    @property
    def origin(self) -> ResponseId | None:
        """Set if it is one of Sinan's items, or replies to one."""
        ids = (ResponseId.of(each) for each in (self.approval_request_id, self.call_id, self.id))
        return next(filter(None, ids), None)

    def parts(self) -> list[Part]:
        if isinstance(self.content, str):
            return [TextPart(type="text", text=self.content)]
        return [part.as_part() for part in self.content or ()]

    def result(self) -> str:
        if isinstance(self.output, str):
            return self.output
        if isinstance(self.output, list):
            texts = [part.get("text") if isinstance(part, dict) else None for part in self.output]
            if all(isinstance(text, str) for text in texts):
                return "\n".join(map(str, texts))
        raise Refusal("invalid_request", "input: the output of a call must be text")


class InputTool(Strict, extra="ignore"):
    type: str
    name: str = ""
    description: str | None = None
    parameters: JsonObject | None = None
    server_label: str | None = None


class TextOptions(Strict, extra="ignore"):
    format: Annotated[Any, only({"type": "text"})] = None


class Conversation(Strict, extra="ignore"):
    id: Id


class ResponseBody(Strict, extra="ignore"):
    """Other keys are ignored: `instructions`, `store`, and limits and tuning, for which the agent's settings apply."""

    model: str = Field(description="The agent's name.")
    input: str | Annotated[list[InputItem], Field(min_length=1, max_length=MAX_ITEMS)]
    previous_response_id: str | None = None
    conversation: Id | Conversation | None = Field(None, description="A session to continue or start.")
    tools: list[InputTool] | None = None
    stream: bool | None = None
    background: bool | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    context: JsonObject | None = None
    on_busy: OnBusy | None = None

    # These would change the form of the answer, so asking for one is refused.
    text: TextOptions | None = None
    tool_choice: Auto = None
    prompt: Unset = None

    @property
    def items(self) -> list[InputItem]:
        """Without system messages, which have no say."""
        if isinstance(self.input, str):
            return [InputItem(role="user", content=self.input)]
        return [item for item in self.input if item.role not in ("system", "developer")]

    @property
    def session_id(self) -> str | None:
        return self.conversation.id if isinstance(self.conversation, Conversation) else self.conversation

    def client_tools(self) -> list[ClientTool] | None:
        """Some clients must declare the tool for questions, or Sinan as an MCP server, to take those items."""
        tools = []
        for number, tool in enumerate(self.tools or ()):
            if tool.type == "function" and tool.name != QUESTION_TOOL:
                tools.append(
                    ClientTool(name=tool.name, description=tool.description or "", parameters=tool.parameters or {})
                )
            elif tool.type != "function" and (tool.type, tool.server_label) != ("mcp", SERVER_LABEL):
                raise Refusal("invalid_request", f"tools.{number}: only functions are supported")
        return tools or None


class RetrieveQuery(BaseModel, defer_build=True):
    stream: bool = False
    starting_after: int = Field(-1, ge=-1, description="The sequence number of the last event that was received.")


class ResponseObject(Strict, extra="allow"):
    id: str = Field(description="The run's id, with a number after a pause.")
    object: Literal["response"]
    status: Literal["queued", "in_progress", "completed", "failed", "cancelled"]
    model: str
    output: list[dict[str, Any]]
    usage: dict[str, Any] | None
    error: dict[str, Any] | None
    sinan: dict[str, Any] = Field(description="`run_id`, `session_id`, `waits_for` and `files`.")
