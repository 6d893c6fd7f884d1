"""Parts and stored turns as the messages that a client would have made of their events."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sinan_core.doors.http.protocols import parts as p
from sinan_core.doors.http.protocols.history import ToldTurn
from sinan_core.items import WITHHELD
from sinan_core.plain_json import dumps
from sinan_core.types.sessions import text_in

Message = dict[str, Any]

ROLES = {"text": "assistant", "reasoning": "reasoning"}


class Messages:
    """Those of one run. The id of each begins with the run's."""

    def __init__(self, run_id: str, parts: Iterable[p.Part], held_thoughts: Iterable[str] = ()) -> None:
        """A client keeps the reasoning that a snapshot leaves out, so what has been taken back is there, but empty."""
        self._run_id = run_id
        self._by_id: dict[str, Message] = {}
        for part in parts:
            self.add(part)
        for thought in held_thoughts:
            if thought not in self._by_id:
                self._new(thought, "reasoning", content="")

    def all(self) -> list[Message]:
        return list(self._by_id.values())

    def add(self, part: p.Part) -> Message:
        """Returns the message that the part has made or changed, which is empty if there is none."""
        match part:
            case p.Opened(passage):
                return self._new(passage.id, ROLES[passage.kind], content="")
            case p.Grew(passage, delta):
                self._by_id[passage.id]["content"] += delta
            case p.Closed(passage, _, citations) if citations:
                self._by_id[passage.id]["metadata"] = {"citations": [each.to_dict() for each in citations]}
                return self._by_id[passage.id]
            case p.Retracted(passages):
                for passage in passages:
                    self._retract(passage)
            case p.Called():
                message = self._by_id.get(part.message_id) or self._new(part.message_id, "assistant")
                function = {"name": part.tool, "arguments": arguments_of(part)}
                message.setdefault("toolCalls", []).append({"id": part.id, "type": "function", "function": function})
                return message
            case p.Returned(call, output, status):
                content, metadata = WITHHELD if output is None else output, {"status": status}
                return self._new(
                    f"{self._run_id}-{call.id}", "tool", toolCallId=call.id, content=content, metadata=metadata
                )
            case p.Attached(file, url):
                shown = {**file.to_dict(), "url": url}
                return self._new(f"{self._run_id}-{file.file_id}", "activity", activityType="file", content=shown)
        return {}

    def _new(self, message_id: str, role: str, **fields: Any) -> Message:
        self._by_id[message_id] = message = {"id": message_id, "role": role, **fields}
        return message

    def _retract(self, passage: p.Passage) -> None:
        if passage.kind == "text":
            del self._by_id[passage.id]
        else:
            self._by_id[passage.id]["content"] = ""


def arguments_of(call: p.Called) -> str:
    """Clients parse them as an object, so hidden ones are an empty one."""
    return dumps({} if call.arguments is None else call.arguments)


def users_message(told: ToldTurn) -> list[Message]:
    if told.turn.message is None:
        return []
    text = text_in(told.turn.message)
    files = [
        {
            "type": "image" if each.file.media_type.startswith("image/") else "document",
            "source": {"type": "file", "value": each.file.file_id, "mimeType": each.file.media_type},
            "metadata": {"filename": each.file.name, "url": each.url},
        }
        for each in told.attachments
    ]
    content = [*([{"type": "text", "text": text}] if text else []), *files] if files else text
    return [{"id": told.message_id, "role": "user", "content": content}]
