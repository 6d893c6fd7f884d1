"""The demo model: rules in place of a language model, so that a catalog can be tried without a key."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sinan_core.local.model.conversation import Conversation, keywords
from sinan_core.local.model.replies import Reply, ToolCall, Usage
from sinan_core.local.model.request import ModelRequest, ToolResult

NOTICE = "(I am a rule-based demo model. Set OPENAI_API_KEY for a real one.)"

_HANDOFF = "transfer_to_"
_RECALL = re.compile(
    r"\b(what|which)\b.*\b(my|i)\b.*\b(number|id|name|say|said|ask|asked|mention|mentioned)\b|\bremember\b", re.I
)
_ASKED = re.compile(r"Which .* should I use for (\S+)\?")
_NOT_A_REQUEST = re.compile(r"^\W*(what|how|why|when|where|is|was|has|did|does)\b|\b(don.?t|do not|never)\b", re.I)
_PLAIN_VERBS = keywords("ask call create issue make process run send start submit")
_FILE_CONTENT = re.compile(r";base64,[A-Za-z0-9+/=]+")
_CHARS_PER_TOKEN = 4
_LONGEST_RESULT = 600


def demo(request: ModelRequest) -> Reply:
    """Call the offered tool or handoff that best fits the user's words, then report what came back."""
    reply = _decide(request, Conversation(request))
    written = len(reply.text) + sum(len(each.arguments_json) for each in reply.calls)
    read = len(request.instructions) + len(_FILE_CONTENT.sub("", json.dumps([request.items, request.tools])))
    thought = sum(map(len, reply.reasoning)) // _CHARS_PER_TOKEN
    usage = Usage(read // _CHARS_PER_TOKEN, written // _CHARS_PER_TOKEN + thought + 1, reasoning=thought)
    return replace(reply, usage=usage)


def _decide(request: ModelRequest, talk: Conversation) -> Reply:
    results = [result for result in request.tool_results if not result.name.startswith(_HANDOFF)]
    if request.attached_files and not (results or request.output_schema):
        return _about_files(request, talk)
    recall = _RECALL.search(request.user_text) and not talk.new_ids
    name = None if results or recall else _choose(request, talk)
    if name is not None:
        schema = _parameters(request.tools[name])
        if not (missing := talk.missing_id(schema)):
            return Reply(calls=list(_calls(name, schema, talk)), reasoning=[_thought(name)])
        text = f"Which {missing.replace('_', ' ')} should I use for {name}?"
    elif results:
        text = "\n\n".join(map(_report, results))
    else:
        text = _recall(request, talk) if recall else _introduce(request, talk)
    if request.output_schema:
        return Reply(json.dumps(talk.fill(request.output_schema, prose=f"{text} {NOTICE}")))
    return Reply(f"{text}\n\n{NOTICE}")


def _about_files(request: ModelRequest, talk: Conversation) -> Reply:
    """Give the files to a tool that takes a `file_id`, or else say which have come."""
    for name, tool in request.tools.items():
        if _reads(name) and "file_id" in _parameters(tool).get("properties", ()):
            arguments = talk.fill(_parameters(tool))
            calls = [ToolCall(name, {**arguments, "file_id": file_id}) for file_id in request.attached_files]
            return Reply(calls=calls, reasoning=[_thought(name)])
    return Reply(f"You attached {', '.join(request.attached_files.values())}. I cannot read files.\n\n{NOTICE}")


def _choose(request: ModelRequest, talk: Conversation) -> str | None:
    """The best-fitting tool. A bare id answers our own question; otherwise it goes only to a tool that reads."""
    passed = {result.name for result in request.tool_results}
    tools = {name: tool for name, tool in request.tools.items() if name not in passed}
    # "order" says little about which tool is meant when the tools take an `order_id`.
    subjects = keywords(" ".join(name for tool in tools.values() for name in talk.id_fields(_parameters(tool))))
    weights = {word: 0.5 if word in subjects else 1 for word in keywords(request.user_text)}
    scores = {name: _fit(name, tool, weights) for name, tool in tools.items() if _wanted(name, tool, request, talk)}
    best = max(scores, key=scores.__getitem__, default=None)
    asked = _ASKED.match(talk.last_answer)
    if asked and talk.new_ids and asked[1] in scores and (best is None or scores[best] < 2):
        return asked[1]
    if best is not None and scores[best] > 0:
        return best
    return next(filter(_reads, scores), None) if talk.new_ids or passed else None


def _wanted(name: str, tool: dict[str, Any], request: ModelRequest, talk: Conversation) -> bool:
    """A question about an action on something, or a "don't", is no request for that action."""
    acts = not _reads(name) and not name.startswith(_HANDOFF) and talk.id_fields(_parameters(tool))
    return not (acts and _NOT_A_REQUEST.search(request.user_text))


def _fit(name: str, tool: dict[str, Any], weights: dict[str, float]) -> float:
    """Words of the name count most. A tool that may change something needs its own verb to be said."""

    def weight(words: set[str]) -> float:
        return sum(weights.get(word, 0) for word in words)

    named = keywords(name.removeprefix(_HANDOFF))
    described = keywords(tool.get("description") or "") - named
    if name.startswith(_HANDOFF):
        return 3 * weight(named) + 2 * weight(described)
    if _reads(name):
        return 3 * weight(named) + 0.2 * min(weight(described), 2)
    verb = keywords(re.split(r"[_\W]|(?<=[a-z])(?=[A-Z])", name)[0]) - _PLAIN_VERBS
    return 4 * weight(named) if not verb or weight(verb) else 0


def _parameters(tool: dict[str, Any]) -> dict[str, Any]:
    return tool.get("parameters") or {}


def _reads(name: str) -> bool:
    return bool(re.match(r"(get|look|find|search|list|read|fetch|check|query|show|describe)", name, re.I))


def _calls(name: str, schema: dict[str, Any], talk: Conversation) -> Iterator[ToolCall]:
    """One call for each id in the message, when the tool takes exactly one."""
    several = talk.new_ids if len(talk.id_fields(schema)) == 1 else []
    for chosen in several or [None]:
        yield ToolCall(name, talk.fill(schema, chosen_id=chosen))


def _thought(name: str) -> str:
    if name.startswith(_HANDOFF):
        return f"This sounds like a matter for {name.removeprefix(_HANDOFF)}."
    return f"Of my tools, {name} fits this best."


def _report(result: ToolResult) -> str:
    try:
        data = json.loads(result.output)
    except ValueError:
        data = result.output
    if isinstance(data, dict):
        fields = {key.replace("_", " ").capitalize(): value for key, value in data.items() if value is not None}
        data = " · ".join(f"{key}: {_phrase(value)}" for key, value in fields.items())
    text = _phrase(data).removesuffix(NOTICE).strip()
    return f"Here is what {result.name} returned.\n{text[:_LONGEST_RESULT]}{'…' * (len(text) > _LONGEST_RESULT)}"


def _phrase(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_phrase, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _recall(request: ModelRequest, talk: Conversation) -> str:
    question, earlier = request.user_text.lower(), request.user_texts[:-1]
    if "name" in question and talk.user_name:
        return f"Your name is {talk.user_name}."
    if "name" not in question and not re.search(r"\b(say|said)\b", question) and talk.last_id:
        return f"You last mentioned {talk.last_id}."
    return f'Earlier you said: "{earlier[-1][:_LONGEST_RESULT]}"' if earlier else "You have not told me that yet."


def _introduce(request: ModelRequest, talk: Conversation) -> str:
    greeting = f"Hello, {talk.user_name}." if talk.user_name else "Hello."
    if not request.tools:
        return f'{greeting} You said: "{request.user_text[:_LONGEST_RESULT]}"'
    return f"{greeting} Ask for something that one of these can do: {', '.join(request.tools)}."
