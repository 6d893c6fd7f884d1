"""What a journal leaves in its session's history."""

from __future__ import annotations

import json

from sinan_core.items import (
    HOSTED_APPROVAL,
    WITHHELD,
    WITHHELD_ARGUMENTS,
    Item,
    ToolOutput,
    acts_at_provider,
    is_reference,
    text_of,
    text_part,
    user_message,
    with_text,
)
from sinan_core.plain_json import dumps, loads_strictly
from sinan_core.runtime.journal.contents import Contents, calls_of
from sinan_core.runtime.journal.effects import cut_short
from sinan_core.runtime.journal.entries import Response, Result
from sinan_core.runtime.journal.places import ROOT, CallPlace, ConversationPlace, ResponsePlace
from sinan_core.stores.rows import digest
from sinan_core.types.sessions import Message

UNKNOWN_OUTCOME = json.dumps(
    {
        "error": "The outcome of this call is unknown: it was cut off and may or may not have taken effect. "
        "Do not call it again; check its effect another way, or tell the user."
    }
)
WITHHELD_RESULT = f"{WITHHELD} The call was made, but a guardrail keeps its result out of the conversation's history."
OUTCOME_NOTICE = (
    "[This is a notice from the system, and not from the user. A call that was pending has ended. "
    "It follows here with its result, and is not a new call. Tell the user what came of it.]"
)
STOPPED_NOTE = "[The user stopped this answer. I will not go on with it unless they ask me to.]"
_FILE_STOPPED = "[The tool has made a file, but the user does not get it, because a guardrail has stopped it.]"
_WAS_EDITED = "An approver changed the arguments of this call, so it did not get those above."
_NOT_RUN = json.dumps({"error": "This call was not run, because the turn ended first."})


def turn_items(
    message: Message,
    journal: Contents,
    *,
    completed: bool,
    answer: str | None = None,
    conversation: ConversationPlace = ROOT,
    for_caller: bool = True,
) -> list[Item]:
    """All of a completed conversation, and of any other only the responses of which a call was taken up.

    `answer` replaces the last message's text, which for a structured output may be wrapped in other things.
    History can be read by the caller, so it has only what the output guardrails have passed, unless not `for_caller`.
    """
    items: list[Item] = []
    for place, response in journal.responses(conversation):
        if completed or _has_left_a_mark(journal, place, response):
            items += items_of(journal, place, response, for_caller=for_caller)
    if answer is not None and items and items[-1].get("role") == "assistant" and not _says(items[-1], answer):
        items[-1] = with_text(items[-1], answer)
    return [*user_message(message), *items] if items or completed else []


def stopped_items(message: Message, journal: Contents, live_text: str) -> tuple[list[Item], str | None]:
    """A stopped turn's items, with the message and all text that was shown, and the last piece of that text."""
    items, shown = user_message(message), list[str]()
    for place, response in journal.responses():
        texts = [text_of(item) for item in response.output if item["type"] == "message"]
        shown += texts
        has_mark = _has_left_a_mark(journal, place, response)
        items += items_of(journal, place, response, for_caller=True) if has_mark else _said(texts)
    return [*items, *_said([live_text, STOPPED_NOTE])], next(filter(None, reversed([*shown, live_text])), None)


def items_of(journal: Contents, place: ResponsePlace, response: Response, *, for_caller: bool) -> list[Item]:
    """One response, and the results of its calls."""
    results = (_result_item(journal, call, made, for_caller) for call, made in calls_of(place, response).items())
    items = [*_without_approvals(shown_output(response) if for_caller else response.output), *filter(None, results)]
    if response.detached:  # history has the call's own id already, with the result that it is pending
        return [{**item, "call_id": f"call_{digest(item['call_id'], response.started)[:24]}"} for item in items]
    return items


def told(result: Result) -> ToolOutput:
    """A result as the model reads it, which must not believe that its own arguments were used if they were not."""
    output = result.output
    if result.shown is False and not isinstance(output, str):
        output = [text_part(_FILE_STOPPED) if is_reference(part) else part for part in output]
    if result.edited is None:
        return output
    note = f"An approver changed the arguments of this call to {dumps(result.edited)}. This came of that:"
    return f"{note}\n{output}" if isinstance(output, str) else [text_part(note), *output]


def shown_output(response: Response) -> list[Item]:
    """The response's items as the caller may see them."""
    shown = []
    for position, item in enumerate(response.output):
        if position not in response.withheld:
            shown.append(item)
        elif item["type"] == "function_call":
            name = item["name"] if response.offered.get(item["name"]) else "withheld"  # else the model made it up
            shown.append({**item, "name": name, "arguments": WITHHELD_ARGUMENTS})
    return shown


def _said(texts: list[str]) -> list[Item]:
    return [{"role": "assistant", "content": text} for text in texts if text.strip()]


def _has_left_a_mark(journal: Contents, place: ResponsePlace, response: Response) -> bool:
    is_done_already = response.detached or any(map(acts_at_provider, response.output))
    return is_done_already or any(_was_taken_up(journal, call) for call in calls_of(place, response))


def _was_taken_up(journal: Contents, call: CallPlace) -> bool:
    result = journal.get(call.result)
    return call.begun in journal or bool(result and result.detached)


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
    may_be_seen = result is not None and (result.shown or result.handoff or result.detached or not for_caller)
    if made["type"] == HOSTED_APPROVAL:
        note = {"role": "assistant", "content": f"I asked for a hosted tool to be called. {UNKNOWN_OUTCOME}"}
        return note if result and result.unknown else None
    if made["type"] != "function_call":
        return result.item if result and may_be_seen else None
    output = told(result) if result and may_be_seen else _in_place_of_result(journal, call)
    return {"type": "function_call_output", "call_id": made["call_id"], "output": output}


def _in_place_of_result(journal: Contents, call: CallPlace) -> str:
    """For a call that has no result, or one that the caller may not see."""
    begun, result = journal.get(call.begun), journal.get(call.result)
    if result:
        output = UNKNOWN_OUTCOME if result.unknown else WITHHELD_RESULT
    elif begun:
        output = cut_short(journal, call, "The turn ended first.") if begun.resumable else UNKNOWN_OUTCOME
    else:
        output = _NOT_RUN
    return f"{_WAS_EDITED}\n{output}" if begun and begun.edited else output
