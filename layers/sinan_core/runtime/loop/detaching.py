"""Handing a detached call that has come to a wait over to a run of its own.

That run's journal begins with a response that no model gave, which makes the one call, and with a copy of all that was
recorded inside that call. So it replays the call up to the wait, as any run does.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sinan_core.items import Item, arguments_of
from sinan_core.plain_json import dumps
from sinan_core.runtime.journal.codec import encode
from sinan_core.runtime.journal.entries import Billed, Entry, Opened, RemoteNames, Response, Result
from sinan_core.runtime.journal.history import OUTCOME_NOTICE, shown_output
from sinan_core.runtime.journal.places import DETACHED_CALL, OPENED, Key, moved
from sinan_core.runtime.loop.cursor import MadeCall
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.runtime.request import Origin
from sinan_core.stores.journal_rows import JournalWrite
from sinan_core.stores.rows import digest
from sinan_core.types.events import OPENING, AgentUpdated, RunEvent, ToolCalled
from sinan_core.types.usage import Tokens

_PENDING = (
    "This call is waiting, as for an approval, and has no outcome yet. Do not make it again. "
    "Its outcome will come in a later turn. Tell the user that it is pending, and go on."
)


def already_detached(scope: ConversationScope, made: MadeCall) -> Result | None:
    """The call's result, if an earlier attempt handed it over and could not record that."""
    taken_over = scope.run.record.detached
    return _pending(scope, made) if taken_over and _run_id(scope, made) in taken_over else None


async def detach(scope: ConversationScope, made: MadeCall, agent: str) -> Result | None:
    """The result that says that the call is pending. `None` if this run has to wait for it after all."""
    run = scope.run
    agents = [*scope.guardrails.agents_in_force, agent]
    origin = Origin(run_id=run.record.run_id, created=run.record.created, place=str(made.place), agents=agents)
    request = replace(
        run.request,
        message=OUTCOME_NOTICE,
        session_id=run.record.session_id,
        run_id=_run_id(scope, made),
        origin=origin,
    )
    response = await _response(scope, made, agent)
    entries = _entries(scope, made, response)
    await run.journal.save()  # or after a crash the model would be asked again, and might make another call here
    is_taken_over = await run.start_detached(request, _first_write(entries, response, run.record.agent))
    return _pending(scope, made) if is_taken_over else None


def _run_id(scope: ConversationScope, made: MadeCall) -> str:
    return f"run_{digest('detached', scope.run.info(made.place).idempotency_key)}"


def _pending(scope: ConversationScope, made: MadeCall) -> Result:
    run_id = _run_id(scope, made)
    output = dumps({"status": "pending", "run_id": run_id, "note": _PENDING})
    return Result(output, ended=scope.run.dependencies.clock.now(), detached=run_id)


async def _response(scope: ConversationScope, made: MadeCall, agent: str) -> Response:
    """The call gets a new id, since history has its old one already."""
    name, arguments, now = made.item["name"], made.item["arguments"], scope.run.dependencies.clock.now()
    call_id = f"call_{digest(_run_id(scope, made))[:24]}"
    call: Item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
    withheld = [] if await scope.guardrails.may_show(arguments) else [0]
    return Response(agent, "", [call], Tokens(), now, now, {name: True}, withheld, detached=True)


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
