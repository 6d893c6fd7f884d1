"""One view of a model request, whichever of the two APIs carried it."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

Item = dict[str, Any]

FILE_LABEL = re.compile(r'\[Attached file ("(?:[^"\\]|\\.)*") \([^)]*file_id (\w+)\)[^\]]*\]')


class ToolResult(NamedTuple):
    name: str
    arguments: str
    output: str


class Attachment(NamedTuple):
    media_type: str
    data: bytes


@dataclass(frozen=True)
class ModelRequest:
    api: Literal["responses", "chat_completions"]
    body: dict[str, Any]
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    path: str = ""

    @property
    def model(self) -> str:
        return str(self.body.get("model", ""))

    @property
    def stream(self) -> bool:
        return bool(self.body.get("stream"))

    @cached_property
    def items(self) -> list[Item]:
        """The input as Responses items. Chat Completions messages are converted."""
        if self.api == "chat_completions":
            return [item for message in self.body.get("messages", []) for item in _as_items(message)]
        given = self.body.get("input", [])
        return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)

    @property
    def instructions(self) -> str:
        system = [text_of(item["content"]) for item in self.items if item.get("role") in ("system", "developer")]
        return "\n\n".join(filter(None, [self.body.get("instructions"), *system]))

    @property
    def tools(self) -> dict[str, dict[str, Any]]:
        """The offered functions, handoffs among them, by name: each has `description` and `parameters`."""
        offered = [tool.get("function", tool) for tool in self.body.get("tools") or [] if tool["type"] == "function"]
        return {tool["name"]: tool for tool in offered}

    @property
    def tool_names(self) -> list[str]:
        return list(self.tools)

    @property
    def output_schema(self) -> dict[str, Any] | None:
        form = (self.body.get("text") or {}).get("format") or self.body.get("response_format") or {}
        schema: dict[str, Any] | None = form.get("json_schema", form).get("schema")
        return schema

    @property
    def user_texts(self) -> list[str]:
        """What the user said in each turn, oldest first, without steering."""
        return [text_of(self.items[index]["content"]) for index in self._turn_starts]

    @property
    def user_text(self) -> str:
        """What the user said in this turn."""
        return text_of(self.items[self._turn_starts[-1]]["content"]) if self._turn_starts else ""

    @property
    def attachments(self) -> list[Attachment]:
        """The images and PDFs whose content is in the user's messages, oldest first. A text file is in the text."""
        contents = (item["content"] for item in self.items if item.get("role") == "user")
        urls = (_url_in(part) for content in contents if isinstance(content, list) for part in content)
        found = (url.removeprefix("data:").partition(";base64,") for url in urls if url.startswith("data:"))
        return [Attachment(media_type, base64.b64decode(data)) for media_type, _, data in found]

    @property
    def attached_files(self) -> dict[str, str]:
        """The name of each file of this turn's message, by its id."""
        return {file_id: json.loads(name) for name, file_id in FILE_LABEL.findall(self.user_text)}

    @property
    def steering(self) -> str:
        """The trailing item that capabilities add to the input, or an empty string."""
        last = len(self.items) - 1
        return text_of(self.items[last]["content"]) if last >= 0 and self._is_steering(last) else ""

    @property
    def tool_results(self) -> list[ToolResult]:
        """The calls answered since this turn's user message, handoffs included."""
        return self._results(self._turn_starts[-1] if self._turn_starts else 0)

    @property
    def all_tool_results(self) -> list[ToolResult]:
        return self._results(0)

    def pairing_error(self) -> str | None:
        """Why a provider would refuse this input's tool calls and outputs, if it would."""
        waiting: dict[str, None] = {}
        for item in self.items:
            if item.get("type") == "function_call":
                waiting[item["call_id"]] = None
            elif item.get("type") == "function_call_output":
                if item["call_id"] not in waiting:
                    return f"No tool call found for function call output with call_id {item['call_id']}."
                del waiting[item["call_id"]]
            elif waiting and item.get("role") == "user":
                break
        return f"No tool output found for function call {next(iter(waiting))}." if waiting else None

    @cached_property
    def _turn_starts(self) -> list[int]:
        users = [index for index, item in enumerate(self.items) if item.get("role") == "user"]
        return users[:-1] if users and self._is_steering(users[-1]) else users

    def _is_steering(self, index: int) -> bool:
        """Steering has the user's role and comes last, straight after the user's message or a tool's output.

        A failed turn also ends in a tool's output, so there only a `## ` heading tells steering from a new message.
        """
        if index == 0 or index != len(self.items) - 1 or self.items[index].get("role") != "user":
            return False
        before = self.items[index - 1]
        if before.get("type") == "function_call_output":
            return text_of(self.items[index]["content"]).startswith("## ")
        return before.get("role") == "user"

    def _results(self, start: int) -> list[ToolResult]:
        calls, results = {}, []
        for item in self.items[start:]:
            if item.get("type") == "function_call":
                calls[item["call_id"]] = item
            elif item.get("type") == "function_call_output" and (made := calls.get(item["call_id"])):
                results.append(ToolResult(made["name"], made["arguments"], text_of(item["output"])))
        return results


def text_of(content: str | list[Item] | None) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def _url_in(part: Item) -> str:
    url = part.get("image_url") or part.get("file", part).get("file_data") or ""
    return str(url["url"] if isinstance(url, dict) else url)


def _as_items(message: Item) -> Iterator[Item]:
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        return
    if message.get("content") or not message.get("tool_calls"):
        yield {"role": message["role"], "content": message.get("content")}
    for made in message.get("tool_calls") or []:
        yield {"type": "function_call", "call_id": made["id"], **made["function"]}
