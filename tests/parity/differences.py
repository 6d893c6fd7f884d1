"""Every way in which Sinan is meant to differ from the SDK's Runner. docs/sdk-parity.md has the same list.

A difference rewrites the SDK's outcome into the one that Sinan must give. Sinan's own outcome is never touched.
"""

import ast
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from tests.parity.case import Outcome

_SDK_TOOL_ERROR = "An error occurred while running the tool."


@dataclass(frozen=True)
class Difference:
    name: str
    sentence: str
    adjust: Callable[[Outcome], None] | None = None
    """Without one, each feature says what it expects, with `so` or `reads`."""
    run_config: Mapping[str, Any] = field(default_factory=dict)
    """The options that make the SDK take the same course."""

    def so(self, adjust):
        return replace(self, adjust=adjust)

    def reads(self, ours, instead_of=_SDK_TOOL_ERROR):
        """The model reads this text or JSON as a tool's result, in place of the SDK's text."""
        ours = ours if isinstance(ours, str) else _compact(ours)
        return self.so(lambda sdk: _rewrite_results(sdk, lambda text: ours if text == instead_of else text))


def rejection(reason):
    return json.dumps({"error": "This call was rejected and has not been run.", "reason": reason})


def _compact(value):
    return json.dumps(value, separators=(",", ":"))


def _rewrite_results(outcome, rewrite):
    for body in outcome.requests:
        for item in body.get("input") or body.get("messages") or ():
            key = "content" if item.get("role") == "tool" else "output"
            if isinstance(item.get(key), str):
                item[key] = rewrite(item[key])


def _responses_requests(outcome):
    return [body for body in outcome.requests if body["path"].startswith("/v1/responses")]


def _store_nothing(sdk):
    for body in _responses_requests(sdk):
        body.setdefault("store", False)


def _ask_for_encrypted_reasoning(sdk):
    for body in _responses_requests(sdk):
        if not body.get("store") and (body.get("reasoning") or body.get("model", "gpt-5").startswith("gpt-5")):
            body["include"] = sorted([*body.get("include", ()), "reasoning.encrypted_content"])


def _in_call_order(items):
    places = [place for place, item in enumerate(items) if "tool_call_id" in item or "output" in item]
    results = sorted((items[place] for place in places), key=lambda item: item.get("call_id") or item["tool_call_id"])
    for place, result in zip(places, results, strict=True):
        items[place] = result


def _without_approvals(items):
    kept = [item for item in items if not item.get("type", "").startswith("mcp_approval")]
    return [{key: value for key, value in item.items() if key != "approval_request_id"} for item in kept]


def _as_json(text):
    with suppress(ValueError, SyntaxError):
        if isinstance(value := ast.literal_eval(text), dict | list):
            return _compact(value)
    return text


NO_STORE = Difference(
    "No stored responses",
    "Requests have `store: false` unless the agent sets `store`, so that no copy outlives a deleted session.",
    _store_nothing,
)
ENCRYPTED_REASONING = Difference(
    "Encrypted reasoning",
    "A reasoning model is asked for `reasoning.encrypted_content`, since the provider keeps nothing to look up.",
    _ask_for_encrypted_reasoning,
)
JSON_RESULTS = Difference(
    "Results as JSON",
    "A tool's result that is not text becomes JSON, not Python's `str()` of it, for the model and as a text answer.",
    lambda sdk: _rewrite_results(sdk, _as_json),
)
TOOL_ERRORS = Difference(
    "Tool errors",
    "A failed call gives the model a JSON `error`. That has the exception's text only if your own code wrote it.",
)
BAD_ARGUMENTS = Difference(
    "Invalid arguments",
    "Arguments are validated before any guardrail, approver or tool sees them, and the model is told what is wrong.",
)
UNKNOWN_TOOL = Difference(
    "Unknown tools",
    "A call of a tool that the agent lacks gets an error result, where the SDK fails the run.",
    run_config={"tool_not_found_behavior": "return_error_to_model"},
)
VALIDATED_ARGUMENTS = Difference(
    "What is judged is what runs",
    "Tool guardrails and approval rules see the validated arguments, with defaults filled in, not the model's text.",
)
INPUT_FIRST = Difference(
    "Input guardrails first",
    "Input guardrails finish before the first model call, even with `run_in_parallel`.",
)
REJECTED_MESSAGE = Difference(
    "Rejected messages",
    "A message that an input guardrail rejects stays out of history, so no later turn sends it to the model.",
)
GUARDRAILS_STAY = Difference(
    "Guardrails after a handoff",
    "The first agent's guardrails stay in force, and the next agent's input guardrails judge the message too.",
)
TOOL_DATA_JUDGED = Difference(
    "Tool data is judged",
    "Output guardrails also judge tools' arguments and results, since a caller can be shown them.",
)
STARTS_ONCE = Difference(
    "Hooks are not replayed",
    "An agent's `on_start` hook does not run again when its run resumes after an approval.",
)
NO_CLIENT_RETRIES = Difference(
    "No hidden retries",
    "For a model given by name, the openai client's own retries are off, so that each attempt is one the agent allows.",
)
NESTED_USAGE = Difference(
    "Usage of inner runs",
    "An agent that a tool or guardrail runs with the SDK's `Runner` counts towards the run's usage and caps.",
)
REQUESTS_BILLED = Difference(
    "Counted requests",
    "`usage.requests` leaves out a request that the provider refused, since that is not billed.",
)
REJECTIONS = Difference(
    "Rejections",
    "A rejected call gives the model a JSON `error` with the reason beside it, so a reason cannot pass for a result.",
)
CUT_OFF = Difference(
    "Timeouts",
    "A call that outlasts its timeout is reported as of unknown outcome, so that the model does not make it again.",
)
ALREADY_RUN = Difference(
    "Failed sub-agents",
    "A sub-agent that fails gives its parent a hint of what to do next, and names the tools that it had already run.",
)
CALL_ORDER = Difference(
    "Order of results",
    "After a pause and in history, results stand in the order of their calls, so that a replay sends the same.",
    lambda sdk: [_in_call_order(body.get("input") or body["messages"]) for body in sdk.requests[-1:]],
)
WHOLE_HISTORY = Difference(
    "Handoff filters",
    "A handoff's `input_filter` shapes the rest of its turn. History keeps every call, so none is forgotten.",
)
NO_STORED_APPROVALS = Difference(
    "Hosted approvals",
    "History holds no approval of a hosted MCP call, which a provider could take for leave to call it again.",
    lambda sdk: sdk.requests[-1].update(input=_without_approvals(sdk.requests[-1]["input"])),
)

EVERYWHERE = (NO_STORE, ENCRYPTED_REASONING)
