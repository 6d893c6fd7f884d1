"""What an AG-UI client sends."""

from __future__ import annotations

from itertools import takewhile
from typing import Any, Literal

from pydantic import Field

from sinan_core.doors.http.protocols.attachments import file_at, inline_file, message_of
from sinan_core.doors.http.protocols.replies import Replies
from sinan_core.doors.messages import Id, Json, JsonObject, Strict, parse
from sinan_core.errors import Refusal
from sinan_core.plain_json import dumps
from sinan_core.types.runs import ClientTool, Decision
from sinan_core.types.sessions import Message, OnBusy, Part, TextPart

APPROVAL_PREFIX, QUESTION_PREFIX, WAIT_PREFIX = "approve:", "answer:", "wait:"
"""An interrupt's id begins with what it asks for."""


class AgUiSource(Strict, extra="ignore"):
    type: Literal["data", "url", "file"]
    value: str
    mimeType: str = ""


class AgUiPart(Strict, extra="ignore"):
    type: str
    text: str = ""
    source: AgUiSource | None = None
    metadata: Any = None

    def as_part(self) -> Part:
        if self.type == "text":
            return TextPart(type="text", text=self.text)
        if self.source is None:
            raise Refusal("invalid_request", "messages: a part that is not text needs a source")
        name = self.metadata.get("filename") if isinstance(self.metadata, dict) else None
        name = name if isinstance(name, str) else None
        if self.source.type == "data":
            return inline_file(self.source.mimeType, self.source.value, name)
        return file_at(self.source.value, name)


class AgUiMessage(Strict, extra="allow"):
    """Its other fields are kept only to be sent back in a snapshot."""

    id: str
    role: str
    content: str | list[AgUiPart] | JsonObject | None = None
    toolCallId: str | None = None
    error: str | None = None

    def as_message(self) -> Message:
        if isinstance(self.content, list):
            return message_of([part.as_part() for part in self.content])
        return message_of([TextPart(type="text", text=self.content)] if isinstance(self.content, str) else [])

    def as_result(self) -> Any:
        if self.error:
            return {"error": self.error}
        return "\n".join(part.text for part in self.content) if isinstance(self.content, list) else self.content


class AgUiTool(Strict, extra="ignore"):
    name: str
    description: str = ""
    parameters: JsonObject | None = None


class ApprovalPayload(Strict, extra="ignore"):
    approved: bool
    reason: str | None = Field(None, max_length=2000)
    editedArgs: JsonObject | None = Field(None, description="All of the arguments, to approve the call with these.")


class ResumeEntry(Strict, extra="ignore"):
    interruptId: str
    status: Literal["resolved", "cancelled"]
    payload: Json = None

    def as_decision(self) -> Decision:
        approval_id = self.interruptId.removeprefix(APPROVAL_PREFIX)
        if self.status == "cancelled":
            return Decision(approval_id, False)
        payload = parse(ApprovalPayload, dumps(self.payload))
        return Decision(approval_id, payload.approved, payload.reason, payload.editedArgs)


class ForwardedProps(Strict, extra="ignore"):
    context: JsonObject | None = None
    on_busy: OnBusy | None = None
    regenerate: bool = Field(default=False, description="Answer the last message anew, although it has been answered.")


class RunAgentInput(Strict, extra="ignore"):
    threadId: Id
    runId: str = Field(max_length=255)
    messages: list[AgUiMessage] = Field(default_factory=list)
    tools: list[AgUiTool] = Field(default_factory=list)
    state: Json = None
    context: list[JsonObject] = Field(default_factory=list)
    forwardedProps: ForwardedProps | None = None
    resume: list[ResumeEntry] | None = None

    @property
    def new_message(self) -> AgUiMessage | None:
        """The user's message, if the conversation ends with one."""
        spoken = [message for message in self.messages if message.role in ("user", "assistant", "tool")]
        return spoken[-1] if spoken and spoken[-1].role == "user" else None

    @property
    def options(self) -> ForwardedProps:
        return self.forwardedProps or ForwardedProps()

    def run_context(self) -> dict[str, Any] | None:
        """Tools and instructions get the client's state and context. The model gets neither by itself."""
        theirs = {name: value for name, value in (("state", self.state), ("context", self.context)) if value}
        return {**(self.options.context or {}), **({"ag_ui": theirs} if theirs else {})} or None

    def client_tools(self) -> list[ClientTool] | None:
        tools = self.tools
        return [
            ClientTool(name=t.name, description=t.description, parameters=t.parameters or {}) for t in tools
        ] or None

    def replies(self) -> Replies:
        """Results count only after the user's last message, since a model may use a call's id again in a later turn."""
        since = takewhile(lambda message: message.role != "user", reversed(self.messages))
        values = {each.toolCallId: each.as_result() for each in since if each.role == "tool" and each.toolCallId}
        decisions, declined = [], []
        for entry in self.resume or ():
            if entry.interruptId.startswith(APPROVAL_PREFIX):
                decisions.append(entry.as_decision())
            elif entry.interruptId.startswith(QUESTION_PREFIX) and entry.status == "resolved":
                values[entry.interruptId.removeprefix(QUESTION_PREFIX)] = entry.payload
            elif entry.interruptId.startswith(QUESTION_PREFIX):
                declined.append(entry.interruptId.removeprefix(QUESTION_PREFIX))
        return Replies(decisions, values, declined)
