"""What a client sends back to a paused run. Only what the stored run is waiting for counts."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sinan_core.doors.http.exchange import Exchange
from sinan_core.doors.remote import deployed
from sinan_core.plain_json import loads_strictly
from sinan_core.runtime.request import Attempt
from sinan_core.runtime.runs import control
from sinan_core.runtime.runs.answers import answer
from sinan_core.runtime.runs.decisions import decide
from sinan_core.runtime.runs.handles import RunHandle
from sinan_core.runtime.runs.reading import current_view, find
from sinan_core.sdk.arguments import schema_problems
from sinan_core.stores.record import RunRecord
from sinan_core.types.runs import Decision, Question


@dataclass(frozen=True)
class Replies:
    decisions: list[Decision] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    """Answers and the results of the client's tools, by the id of the question or the call."""
    declined: list[str] = field(default_factory=list)
    """Questions that the user will not answer. A run cannot go on without its answer, so it is cancelled."""


async def reply(
    exchange: Exchange, record: RunRecord, replies: Replies, *, background: bool = False
) -> RunHandle | RunRecord:
    """Store those that are awaited, and carry the run on. A client repeats old ones, so the others are passed over."""
    runtime = exchange.runtime
    if record.ended or not (replies.decisions or replies.values or replies.declined):
        return record
    run, now = await current_view(runtime, record), runtime.clock.now()
    if any(question.id in replies.declined for question in run.questions):
        await control.cancel(runtime, record, Attempt(exchange.deadline))
        return await find(runtime.store, record.owner, record.run_id)
    open_approvals = {each.id for each in run.approvals if (each.expires_at or now) >= now}
    decisions = [each for each in replies.decisions if each.id in open_approvals]
    given = replies.values
    values = [(each.id, given[each.id]) for each in run.client_calls if each.id in given and each.expires_at > now]
    for question in run.questions:
        if question.id in given and question.expires_at > now:
            values.append((question.id, _as_asked(question, given[question.id])))
    try:
        if decisions:
            record = await decide(runtime, deployed(record), decisions, exchange.identity)
        if values:
            record = await answer(runtime, deployed(record), values)
    except Exception:
        await runtime.wake_for(record)  # the decisions may have been stored
        raise
    if background or record.status != "queued":
        await runtime.wake_for(record)
        return record
    return await runtime.carry_on(record, Attempt(exchange.deadline, stream=True))


def _as_asked(question: Question, value: Any) -> Any:
    """Some protocols carry only text, so text that does not fit is read as JSON."""
    if isinstance(value, str) and schema_problems(question.schema, value):
        with suppress(ValueError):
            return loads_strictly(value)
    return value
