"""What a journal leaves in its session's history."""

from __future__ import annotations

import json

from sinan_core.items import HOSTED_APPROVAL, WITHHELD, Item, text_of, user_message, with_text
from sinan_core.plain_json import dumps, loads_strictly
from sinan_core.runtime.journal.contents import Contents, calls_of
from sinan_core.runtime.journal.entries import Response
from sinan_core.runtime.journal.places import ROOT, CallPlace, ConversationPlace

UNKNOWN_OUTCOME = json.dumps(
    {
        "error": "The outcome of this call is unknown: it was cut off and may or may not have taken effect. "
        "Do not call it again; check its effect another way, or tell the user."
    }
)
WITHHELD_RESULT = f"{WITHHELD} The call was made, but a guardrail keeps its result out of the conversation's history."
_NOT_RUN = json.dumps({"error": "This call was not run, because the turn ended first."})


def turn_items(
    message: str,
    journal: Contents,
    *,
    completed: bool,
    answer: str | None = None,
    conversation: ConversationPlace = ROOT,
    for_caller: bool = True,
) -> list[Item]:
    """All of a completed conversation, and of any other only the responses of which a call was begun.

    `answer` replaces the last message's text, which for a structured output may be wrapped in other things.
    History can be read by the caller, so it has only what the output guardrails have passed, unless not `for_caller`.
    """
    items: list[Item] = []
    for place, response in journal.responses(conversation):
        calls = calls_of(place, response)
        if completed or any(call.begun in journal for call in calls):
            items += _without_approvals(shown_output(response) if for_caller else response.output)
            items += filter(None, (_result_item(journal, call, made, for_caller) for call, made in calls.items()))
    if answer is not None and items and items[-1].get("role") == "assistant" and not _says(items[-1], answer):
        items[-1] = with_text(items[-1], answer)
    return [*user_message(message), *items] if items or completed else []


def shown_output(response: Response) -> list[Item]:
    """The response's items as the caller may see them."""
    shown = []
    for position, item in enumerate(response.output):
        if position not in response.withheld:
            shown.append(item)
        elif item["type"] == "function_call":
            name = item["name"] if response.offered.get(item["name"]) else "withheld"  # else the model made it up
            shown.append({**item, "name": name, "arguments": dumps({"withheld": True})})
    return shown


def _says(message: Item, answer: str) -> bool:
    try:
        return bool(loads_strictly(text_of(message)) == loads_strictly(answer))
    except ValueError:
        return False


def _without_approvals(output: list[Item]) -> list[Item]:
    """A provider makes a hosted call whenever it finds an approval without that call, so history holds none."""
    kept = [item for item in output if item["type"] != HOSTED_APPROVAL]
    return [{key: value for key, value in item.items() if key != "approval_request_id"} for item in kept]


def _result_item(journal: Contents, call: CallPlace, made: Item, for_caller: bool) -> Item | None:
    result = journal.get(call.result)
    may_be_seen = result is not None and (result.shown or result.handoff or not for_caller)
    if made["type"] == HOSTED_APPROVAL:
        note = {"role": "assistant", "content": f"I asked for a hosted tool to be called. {UNKNOWN_OUTCOME}"}
        return note if result and result.unknown else None
    if made["type"] != "function_call":
        return result.item if result and may_be_seen else None
    if result and may_be_seen:
        output = result.output
    elif result:
        output = UNKNOWN_OUTCOME if result.unknown else WITHHELD_RESULT
    else:
        output = UNKNOWN_OUTCOME if call.begun in journal else _NOT_RUN
    return {"type": "function_call_output", "call_id": made["call_id"], "output": output}
