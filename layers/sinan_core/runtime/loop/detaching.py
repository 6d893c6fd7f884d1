"""Handing a detached call that has come to a wait over to a run of its own.

That run's journal begins with a response that no model gave, which makes the one call, and with a copy of all that was
recorded inside that call. So it replays the call up to the wait, as any run does.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sinan_core.items import arguments_of
from sinan_core.plain_json import dumps
from sinan_core.run_info import RunInfo
from sinan_core.runtime.journal.codec import encode
from sinan_core.runtime.journal.entries import (
    ApprovalWait,
    Billed,
    Entry,
    Opened,
    QuestionWait,
    RemoteNames,
    Response,
    Result,
)
from sinan_core.runtime.journal.history import OUTCOME_NOTICE, shown_output
from sinan_core.runtime.journal.places import DETACHED_CALL, OPENED, Key, moved
from sinan_core.runtime.loop.cursor import MadeCall
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.runtime.request import Origin
from sinan_core.stores.journal_rows import JournalWrite
from sinan_core.stores.rows import digest
from sinan_core.types.events import OPENING, AgentUpdated, RunEvent, ToolCalled
from sinan_core.types.usage import Tokens

MAX_IN_A_ROW = 25
"""Without a limit, an agent could keep itself going for ever with no message from anybody."""

_PENDING = (
    "This call is waiting, as for an approval, and has no outcome yet. Do not make it again. "
    "Its outcome will come in a later turn. Tell the user that it is pending, and go on."
)
_ENDED = "This call had to wait, and has ended meanwhile. Its outcome is in the turn before this one."


async def detach(scope: ConversationScope, made: MadeCall, agent: str) -> Result | None:
    """The result that says that the call is pending. `None` if this run has to wait for it after all."""
    run, record = scope.run, scope.run.record
    depth = run.request.origin["depth"] + 1 if run.request.origin else 1
    if record.apart or depth > MAX_IN_A_ROW:
        return None
    agents, run_id = [*scope.guardrails.agents_in_force, agent], id_of_detached_run(run.info(made.place))
    origin = Origin(run_id=record.run_id, created=record.created, place=str(made.place), agents=agents, depth=depth)
    request = replace(run.request, message=OUTCOME_NOTICE, session_id=record.session_id, run_id=run_id, origin=origin)
    request = replace(request, replace=None, message_id=None, client_tools=None)  # those were for this turn alone
    response = await _response(scope, made, agent)
    entries = _entries(scope, made, response)
    wait_ids = {entry.id for entry in entries.values() if isinstance(entry, ApprovalWait | QuestionWait)}
    await run.journal.save()  # or after a crash the model would be asked again, and might make another call here
    is_taken_over = await run.start_detached(request, _first_write(entries, response, record.agent), wait_ids)
    return detached_result(run_id, run.dependencies.clock.now()) if is_taken_over else None


def id_of_detached_run(call: RunInfo) -> str:
    return f"run_{digest('detached', call.idempotency_key)}"


def detached_result(run_id: str, now: float, *, has_ended: bool = False) -> Result:
    status, note = ("ended", _ENDED) if has_ended else ("pending", _PENDING)
    return Result(dumps({"status": status, "run_id": run_id, "note": note}), ended=now, detached=run_id)


async def _response(scope: ConversationScope, made: MadeCall, agent: str) -> Response:
    """The call is without the provider's own id for the item, which holds only beside the rest of its response."""
    call, now = {key: value for key, value in made.item.items() if key != "id"}, scope.run.dependencies.clock.now()
    withheld = [] if await scope.guardrails.may_show_call(call) else [0]
    return Response(agent, "", [call], Tokens(), now, now, {call["name"]: True}, withheld, detached=True)


def _entries(scope: ConversationScope, made: MadeCall, response: Response) -> dict[Key[Any], Entry]:
    entries: dict[Key[Any], Entry] = {DETACHED_CALL.made_in.response: response}
    for key, entry in scope.run.journal.items(Entry):
        if isinstance(entry, RemoteNames):
            entries[key] = entry
        elif not isinstance(entry, Billed) and (place := moved(key.place, str(made.place), str(DETACHED_CALL))):
            entries[Key(key.kind, place)] = entry
    return entries


def _first_write(entries: dict[Key[Any], Entry], response: Response, entry_agent: str) -> JournalWrite:
    write = JournalWrite(0, 1, dict(encode(*each) for each in {**entries, OPENED: Opened(entry_agent)}.items()))
    [call] = shown_output(response)
    write.events.append(RunEvent(OPENING, AgentUpdated(entry_agent)))
    write.events.append(
        RunEvent(write.next_event_id(), ToolCalled.of(call["call_id"], call["name"], arguments_of(call)))
    )
    return write
