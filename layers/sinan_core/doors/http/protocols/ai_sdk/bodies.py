"""What the AI SDK's chat transport sends."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

from sinan_core.doors.http.protocols.attachments import file_at, message_of, stored_file
from sinan_core.doors.http.protocols.parts import QUESTION_TOOL
from sinan_core.doors.http.protocols.replies import Replies
from sinan_core.doors.messages import Id, Json, JsonObject, Strict
from sinan_core.types.runs import ClientTool, Decision
from sinan_core.types.sessions import Message, OnBusy, Part, TextPart
from sinan_core.types.shape import Shape


class UIApproval(Strict, extra="ignore"):
    id: str
    approved: bool | None = None
    reason: str | None = Field(None, max_length=2000)


class _OurFile(Strict, extra="ignore"):
    fileId: Id | None = None


class _ProviderMetadata(Strict, extra="ignore"):
    sinan: _OurFile | None = None


class UIPart(Strict, extra="ignore"):
    type: str
    text: str = ""
    url: str = ""
    filename: str | None = None
    providerMetadata: _ProviderMetadata | None = None
    toolCallId: str | None = None
    state: str | None = None
    providerExecuted: bool | None = None
    input: Any = None
    output: Json = None
    errorText: str | None = None
    approval: UIApproval | None = None

    @property
    def is_a_result(self) -> bool:
        """Whether the client has given it, and has not been told since that it was received."""
        return self.state in ("output-available", "output-error") and not self.providerExecuted

    @property
    def is_an_open_prompt(self) -> bool:
        """Whether it is a question, or an approval that stands for no call, to which the user has not replied."""
        if self.state == "approval-requested":
            return self.approval is not None and self.approval.id == self.toolCallId
        return bool(self.toolCallId) and (self.type, self.state) == (f"tool-{QUESTION_TOOL}", "input-available")

    @property
    def decision(self) -> Decision | None:
        if self.state != "approval-responded" or not self.approval or self.approval.approved is None:
            return None
        return Decision(self.approval.id, self.approval.approved, self.approval.reason)

    def as_file(self) -> Part:
        ours = self.providerMetadata and self.providerMetadata.sinan
        return stored_file(ours.fileId) if ours and ours.fileId else file_at(self.url, self.filename)


class UIMessage(Strict, extra="ignore"):
    id: Id
    role: Literal["system", "user", "assistant"]
    parts: list[UIPart] = Field(default_factory=list)
    metadata: Any = None

    def as_message(self) -> Message:
        said = [part for part in self.parts if part.type in ("text", "file")]
        return message_of([TextPart(type="text", text=p.text) if p.type == "text" else p.as_file() for p in said])

    def replies(self) -> Replies:
        values = {
            part.toolCallId: {"error": part.errorText} if part.state == "output-error" else part.output
            for part in self.parts
            if part.toolCallId and part.is_a_result
        }
        return Replies([part.decision for part in self.parts if part.decision], values)

    def noted(self, name: str) -> Any:
        """What Sinan has put in its metadata."""
        return self.metadata.get(name) if isinstance(self.metadata, dict) else None


class UITool(Strict, extra="ignore"):
    description: str = ""
    parameters: JsonObject = Field(default_factory=dict, description="A JSON Schema of an object.")


class ChatBody(Strict, extra="ignore"):
    """Other keys are ignored, `system` among them."""

    id: Id = Field(description="The chat's id, which is its session's.")
    messages: list[UIMessage] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    messageId: str | None = Field(None, description="The message that is edited, regenerated or continued.")
    tools: dict[str, UITool] = Field(default_factory=dict, description="Those that the client runs, by name.")
    context: JsonObject | None = None
    on_busy: OnBusy | None = None

    @property
    def subject(self) -> UIMessage | None:
        """The one message that counts: that which is named, or else the newest."""
        spoken = [message for message in self.messages if message.role != "system"]
        named = [message for message in spoken if message.id == self.messageId and self.trigger == "submit-message"]
        return next(reversed(named or spoken), None)

    def client_tools(self) -> list[ClientTool] | None:
        tools = self.tools.items()
        return [ClientTool(name=name, description=t.description, parameters=t.parameters) for name, t in tools] or None


class HistoryQuery(BaseModel, defer_build=True):
    limit: int = Field(20, ge=1, le=100, description="How many turns.")
    cursor: int | None = Field(None, ge=1, lt=1_000_000_000)


@dataclass(frozen=True)
class UIMessages(Shape):
    messages: list[dict[str, Any]]
    """Oldest first."""
    next: str | None = None
    """The cursor of the turns before these."""
