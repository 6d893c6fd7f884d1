"""Changes to a request that some hosts need. Each is made once a host has refused the request without it."""

from __future__ import annotations

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sinan_core.items import Item, text_of
from sinan_core.plain_json import dumps

Body = dict[str, Any]
"""The arguments of the openai client's `create`."""

_REFUSES = (
    "unknown|unsupported|unrecogni[sz]ed|unexpected|extra_forbidden|extra inputs|additional propert|invalid (param|arg)"
    "|(not|n't) (supported|support|permitted|allowed|accepted)"
)
_NOT_THE_SCHEMA = r"\A(?!.*invalid schema)"
"""One agent's faulty schema says nothing about the host."""
_FOREIGN_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini documents for a call that another model has made."""
_AFTER_RESULTS = {"role": "assistant", "content": "I have the results."}


@dataclass(frozen=True)
class Adaptation:
    """A change to the conversation's items, or to the body that the SDK has made of them."""

    asked_for_by: tuple[str, ...]
    """Patterns that must all be in the refusal. Without any, it is worth trying after every refusal."""
    items: Callable[[list[Item]], list[Item]] | None = None
    body: Callable[[Body], Body] | None = None

    def is_asked_for(self, words: str) -> bool:
        return all(re.search(pattern, words, re.IGNORECASE) for pattern in self.asked_for_by)

    def changes(self, items: list[Item], body: Body | None) -> bool:
        """`body` is `None` for a model that makes its own."""
        if self.items:
            return self.items(items) != items
        return bool(self.body and body and self.body(body) != body)


def _dropping(pattern: str, *names: str) -> Adaptation:
    return Adaptation((pattern, _REFUSES), body=lambda body: {key: body[key] for key in body if key not in names})


def _renamed(old: str, new: str, body: Body) -> Body:
    return {new if key == old else key: value for key, value in body.items()}


def _without_empty_lists(body: Body) -> Body:
    return {key: value for key, value in body.items() if value != [] or key not in ("tools", "include")}


def _without_strict_tools(body: Body) -> Body:
    """Arguments are validated on this side in any case."""

    def lenient(tool: Item) -> Item:
        return {key: lenient(value) if key == "function" else value for key, value in tool.items() if key != "strict"}

    return {**body, "tools": [lenient(tool) for tool in body["tools"]]} if body.get("tools") else body


def _with_schema_in_words(body: Body) -> Body:
    """The answer is validated on this side in any case."""
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    if schema is None:
        return body
    messages, rule = body["messages"], f"Give your final answer as JSON alone, to this JSON Schema:\n{dumps(schema)}"
    if messages and messages[0]["role"] == "system":
        messages, rule = messages[1:], f"{text_of(messages[0])}\n\n{rule}"
    rest = {key: value for key, value in body.items() if key != "response_format"}
    return {**rest, "messages": [{"role": "system", "content": rule}, *messages]}


def _for_assistant_messages(change: Callable[[Item], Item]) -> Callable[[Body], Body]:
    def apply(body: Body) -> Body:
        if "messages" not in body:
            return body
        return {
            **body,
            "messages": [change(each) if each["role"] == "assistant" else each for each in body["messages"]],
        }

    return apply


@_for_assistant_messages
def _with_reasoning(message: Item) -> Item:
    return {"reasoning_content": message.get("reasoning") or " ", **message}


@_for_assistant_messages
def _without_reasoning(message: Item) -> Item:
    return {key: value for key, value in message.items() if not key.startswith("reasoning")}


@_for_assistant_messages
def _with_signatures(message: Item) -> Item:
    calls = message.get("tool_calls")
    return (
        {**message, "tool_calls": [{"extra_content": _FOREIGN_SIGNATURE, **calls[0]}, *calls[1:]]} if calls else message
    )


@_for_assistant_messages
def _with_content(message: Item) -> Item:
    return {**message, "content": message.get("content") or message.get("refusal") or ""}


def _with_short_call_ids(items: list[Item]) -> list[Item]:
    """Nine letters and digits, which every host takes. They stay the same from one request to the next."""
    uses: Counter[str] = Counter()
    changed = []
    for item in items:
        if item.get("type") in ("function_call", "function_call_output"):
            uses[item["call_id"]] += item["type"] == "function_call"
            digest = hashlib.sha256(f"{uses[item['call_id']]}:{item['call_id']}".encode()).digest()
            item = {**item, "call_id": base64.b32encode(digest)[:9].decode()}
        changed.append(item)
    return changed


def _with_typed_messages(items: list[Item]) -> list[Item]:
    """OpenAI also takes an assistant's message as a role and a text alone."""

    def typed(item: Item) -> Item:
        return {
            **item,
            "type": "message",
            "content": [{"type": "output_text", "text": text_of(item), "annotations": []}],
        }

    return [typed(item) if item.get("role") == "assistant" and "type" not in item else item for item in items]


def _taking_turns(items: list[Item]) -> list[Item]:
    """The user speaks neither twice in a row nor straight after a tool."""
    ordered: list[Item] = []
    for item in items:
        last = ordered[-1] if ordered else {}
        if item.get("role") == "user" and last.get("type") == "function_call_output":
            ordered.append(_AFTER_RESULTS)
        elif item.get("role") == "user" == last.get("role"):
            item = {**item, "content": _joined(ordered.pop()["content"], item["content"])}
        ordered.append(item)
    return ordered


def _joined(*contents: str | list[Item]) -> str | list[Item]:
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(map(str, contents))
    lists = ([{"type": "input_text", "text": each}] if isinstance(each, str) else each for each in contents)
    return [part for parts in lists for part in parts]


WITHOUT_STORE = _dropping(r"""(['"`]|: |body )store\b""", "store")
"""Never for a host that is known to keep a copy unless it is told not to, whatever an error of its may quote."""

HARMLESS = (
    _dropping("stream_options|include_usage", "stream_options"),
    _dropping("prompt_cache_key", "prompt_cache_key"),
    _dropping(r"\binclude\b", "include"),
    Adaptation((r"\b(tools|include)\b", "empty|too short|at least"), body=_without_empty_lists),
    Adaptation((r"\bstrict\b", _NOT_THE_SCHEMA), body=_without_strict_tools),
    Adaptation((r"\bmax_tokens\b", _REFUSES), body=partial(_renamed, "max_tokens", "max_completion_tokens")),
    Adaptation(
        ("response_format|json_schema|json mode|response mime type", _NOT_THE_SCHEMA), body=_with_schema_in_words
    ),
    Adaptation(("reasoning_content", "missing|passed back|required"), body=_with_reasoning),
    Adaptation((r"messages\b.*\breasoning", _REFUSES), body=_without_reasoning),
    Adaptation(("thought_signature",), body=_with_signatures),
    Adaptation((r"content\b", r"<nil>|\bnull\b|not none|must be a string"), body=_with_content),
    Adaptation((r"call.id|tool_use.ids?|tool_calls.{0,6}\bid\b",), items=_with_short_call_ids),
    Adaptation(("cannot determine type",), items=_with_typed_messages),
    Adaptation((), items=_taking_turns),
)
"""In the order in which they are tried and applied. None changes what the model is asked to do."""

OF_TUNING = (
    _dropping("temperature", "temperature"),
    _dropping("top_p", "top_p"),
    _dropping("_?penalty", "frequency_penalty", "presence_penalty"),
    _dropping("parallel_tool_calls", "parallel_tool_calls"),
    _dropping(r"reasoning.?effort|\breasoning\b", "reasoning", "reasoning_effort"),
    Adaptation(
        ("verbosity", _REFUSES),
        body=lambda body: {
            key: {name: each for name, each in value.items() if name != "verbosity"} if key == "text" else value
            for key, value in body.items()
            if key != "verbosity"
        },
    ),
)
"""For a fallback, which gets settings that were chosen for another model."""
