"""Routes for runs."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote

from starlette.responses import JSONResponse

from sinan_core.doors.http.bodies import ApprovalsBody, RunBody, Steps
from sinan_core.doors.http.exchange import KEY_HEADER, EventStream, Exchange, framed, route
from sinan_core.doors.http.operations import operation
from sinan_core.errors import Refusal
from sinan_core.runtime.request import Attempt, RunRequest
from sinan_core.runtime.runs import approvals, control
from sinan_core.runtime.runs.handles import LiveRun, RunHandle
from sinan_core.runtime.runs.reading import find, timed_steps
from sinan_core.stores.record import RunRecord
from sinan_core.types.events import BEFORE_ALL, EventId
from sinan_core.types.runs import Decision, Run

_EVENT_ID = re.compile(r"([0-9]{1,7})\.([0-9]{1,7})\.([0-9]{1,9})")


@operation(body=RunBody, answer=Run, streams=True, accepts=True, headers=KEY_HEADER)
async def create_run(exchange: Exchange) -> Any:
    """Run one turn. A run that was admitted answers 200 whatever its outcome, or 202 if it is still going."""
    body = await exchange.body(RunBody)
    agent = exchange.request.path_params["agent"]
    request = RunRequest(agent, body.message, exchange.caller, body.session_id, exchange.run_id, body.context)
    if body.background:
        return _run_response(exchange, await exchange.runtime.submit(request), accepted=True)
    run = await exchange.runtime.start(request, Attempt(exchange.deadline, body.stream))
    return await _deliver(exchange, run, body.stream)


@operation(answer=Run)
async def get_run(exchange: Exchange) -> Any:
    """The run as it stands."""
    record = await approvals.find_visible(exchange.runtime, exchange.caller, exchange.request.path_params["run_id"])
    await exchange.runtime.revive(record)
    return await approvals.view_for(exchange.runtime, exchange.caller, record)


@operation(streams=True, headers={"Last-Event-ID": {"pattern": f"^({_EVENT_ID.pattern})?$"}})
async def follow_run(exchange: Exchange) -> Any:
    """The run's events from the start, or after Last-Event-ID, until it stops or about 30 seconds have passed."""
    run = exchange.runtime.follow(await _own_run(exchange), exchange.deadline, _last_event(exchange))
    return await _deliver(exchange, run, stream=True)


@operation(answer=Steps)
async def get_steps(exchange: Exchange) -> Any:
    """When each model and tool call ran, and the tokens that it used."""
    return Steps(await timed_steps(exchange.runtime.store, await _own_run(exchange)))


@operation(answer=Run, accepts=True)
async def cancel_run(exchange: Exchange) -> Any:
    """Stop a queued, running or paused run. One that has ended stays as it is."""
    run = await control.cancel(exchange.runtime, await _own_run(exchange), Attempt(exchange.deadline))
    return _run_response(exchange, run)


@operation(body=ApprovalsBody, answer=Run, streams=True, accepts=True)
async def decide_approvals(exchange: Exchange) -> Any:
    """Approve or reject calls, and carry the run on. Sending a decision again changes nothing."""
    runtime, caller, body = exchange.runtime, exchange.caller, await exchange.body(ApprovalsBody)
    record = await approvals.find_visible(runtime, caller, exchange.request.path_params["run_id"], body.decisions[0].id)
    if record.local:
        raise Refusal("forbidden", "This run belongs to a program that uses the library, which must resume it.")
    decisions = [Decision(each.id, each.approve, each.reason) for each in body.decisions]
    record = await approvals.decide(runtime, record, decisions, caller)
    if body.background or caller != record.caller:  # an approver is not shown the conversation
        if record.running:
            await runtime.wake(record.session)
        return _run_response(exchange, await approvals.view_for(runtime, caller, record), accepted=body.background)
    run = await runtime.carry_on(record, Attempt(exchange.deadline, body.stream))
    return await _deliver(exchange, run, body.stream)


async def _own_run(exchange: Exchange) -> RunRecord:
    return await find(exchange.runtime.store, exchange.caller, exchange.request.path_params["run_id"])


async def _deliver(exchange: Exchange, run: RunHandle, stream: bool) -> Any:
    if stream:
        return EventStream(framed(run.batches()), executes=isinstance(run, LiveRun))
    return _run_response(exchange, await run.result())


def _run_response(exchange: Exchange, run: Run, *, accepted: bool = False) -> JSONResponse:
    if accepted or not run.stopped:
        return JSONResponse(run.to_dict(), 202, {"Location": f"{exchange.root}/v1/runs/{quote(run.run_id, safe='')}"})
    return JSONResponse(run.to_dict())


def _last_event(exchange: Exchange) -> EventId:
    if not (text := exchange.request.headers.get("last-event-id")):
        return BEFORE_ALL
    if not (match := _EVENT_ID.fullmatch(text)):
        raise Refusal("invalid_request", "Last-Event-ID: this is not the id of an event")
    return EventId(*map(int, match.groups()))


routes = [
    route("POST", "/v1/agents/{agent}/runs", create_run),
    route("GET", "/v1/runs/{run_id}", get_run),
    route("GET", "/v1/runs/{run_id}/events", follow_run),
    route("GET", "/v1/runs/{run_id}/steps", get_steps),
    route("POST", "/v1/runs/{run_id}/cancel", cancel_run),
    route("POST", "/v1/runs/{run_id}/approvals", decide_approvals),
]
