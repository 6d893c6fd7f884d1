"""Routes for what runs wait for: approvals, answers and signals."""

from __future__ import annotations

from typing import Any

from sinan_core.doors.http.bodies import AnswersBody, Approvals, ApprovalsBody, Delivery, InboxQuery
from sinan_core.doors.http.delivery import deliver, run_response
from sinan_core.doors.http.exchange import Exchange, route
from sinan_core.doors.http.operations import operation
from sinan_core.doors.messages import SignalValue
from sinan_core.doors.remote import deployed, send_signal
from sinan_core.errors import Refusal
from sinan_core.runtime.request import Attempt
from sinan_core.runtime.runs import answers
from sinan_core.runtime.runs.decisions import decide
from sinan_core.runtime.runs.inbox import read_inbox
from sinan_core.stores.record import RunRecord
from sinan_core.types.runs import Decision, Run


@operation(query=InboxQuery, answer=Approvals)
async def list_approvals(exchange: Exchange) -> Any:
    """The calls that the caller may decide on, those of the oldest runs first."""
    query = exchange.query(InboxQuery)
    return Approvals(*await read_inbox(exchange.viewer, query.limit, query.cursor))


@operation(body=ApprovalsBody, answer=Run, streams=True, accepts=True)
async def decide_approvals(exchange: Exchange) -> Any:
    """Approve, edit or reject calls, and carry the run on. Sending a decision again changes nothing."""
    body = await exchange.body(ApprovalsBody)
    record = deployed(await exchange.viewer.find(exchange.request.path_params["run_id"], body.decisions[0].id))
    decisions = [Decision(each.id, each.approve, each.reason, each.arguments) for each in body.decisions]
    return await _carry_on(exchange, await decide(exchange.runtime, record, decisions, exchange.identity), body)


@operation(body=AnswersBody, answer=Run, streams=True, accepts=True)
async def answer_questions(exchange: Exchange) -> Any:
    """Answer the run's questions, and carry it on. Sending an answer again changes nothing."""
    body = await exchange.body(AnswersBody)
    record, values = deployed(await exchange.own_run()), [(each.id, each.value) for each in body.answers]
    return await _carry_on(exchange, await answers.answer(exchange.runtime, record, values), body)


@operation(body=SignalValue, answer=Run, accepts=True)
async def signal_run(exchange: Exchange) -> Any:
    """Give the run a signal, which it need not be waiting for yet. A worker carries it on."""
    body, name = await exchange.body(SignalValue, may_be_empty=True), exchange.request.path_params["name"]
    record = await exchange.own_run()
    if exchange.identity.user and not exchange.identity.is_delegated:  # or a customer could say that they have paid
        raise Refusal("forbidden", "An end user cannot send signals. A delegate can, for that user, or the queue.")
    record = await send_signal(exchange.runtime, record, name, body.value)
    return run_response(exchange, await exchange.viewer.view(record))


async def _carry_on(exchange: Exchange, record: RunRecord, delivery: Delivery) -> Any:
    if delivery.background or not exchange.viewer.owns(record):  # an approver is not shown the conversation
        await exchange.runtime.wake_for(record)
        return run_response(exchange, await exchange.viewer.view(record), accepted=delivery.background)
    run = await exchange.runtime.carry_on(record, Attempt(exchange.deadline, delivery.stream))
    return await deliver(exchange, run, delivery.stream)


routes = [
    route("GET", "/v1/approvals", list_approvals),
    route("POST", "/v1/runs/{run_id}/approvals", decide_approvals),
    route("POST", "/v1/runs/{run_id}/answers", answer_questions),
    route("POST", "/v1/runs/{run_id}/signals/{name}", signal_run),
]
