"""Routes for runs."""

from __future__ import annotations

import re
from typing import Any

from sinan_core.doors.http.bodies import RunBody, Steps
from sinan_core.doors.http.delivery import deliver, run_response
from sinan_core.doors.http.exchange import KEY_HEADER, Exchange, route
from sinan_core.doors.http.operations import operation
from sinan_core.errors import Refusal
from sinan_core.runtime.request import Attempt, RunRequest
from sinan_core.runtime.runs import control
from sinan_core.runtime.runs.reading import journal_of
from sinan_core.runtime.runs.run_view import timeline
from sinan_core.types.events import BEFORE_ALL, EventId
from sinan_core.types.runs import Run

_EVENT_ID = re.compile(r"([0-9]{1,7})\.([0-9]{1,7})\.([0-9]{1,9})")


@operation(body=RunBody, answer=Run, streams=True, accepts=True, headers=KEY_HEADER)
async def create_run(exchange: Exchange) -> Any:
    """Run one turn. A run that was admitted answers 200 whatever its outcome, or 202 if it is still going."""
    body = await exchange.body(RunBody)
    agent = exchange.request.path_params["agent"]
    request = RunRequest(agent, body.message, exchange.identity, body.session_id, exchange.run_id, body.context)
    if body.background:
        return run_response(exchange, exchange.viewer.own_run(await exchange.runtime.submit(request)), accepted=True)
    run = await exchange.runtime.start(request, Attempt(exchange.deadline, body.stream))
    return await deliver(exchange, run, body.stream)


@operation(answer=Run)
async def get_run(exchange: Exchange) -> Any:
    """The run as it stands."""
    record = await exchange.viewer.find(exchange.request.path_params["run_id"])
    await exchange.runtime.revive(record)
    return await exchange.viewer.view(record)


@operation(streams=True, headers={"Last-Event-ID": {"pattern": f"^({_EVENT_ID.pattern})?$"}})
async def follow_run(exchange: Exchange) -> Any:
    """The run's events from the start, or after Last-Event-ID, until it stops or about 30 seconds have passed."""
    run = exchange.runtime.follow(await exchange.own_run(), exchange.deadline, _last_event(exchange))
    return await deliver(exchange, run, stream=True)


@operation(answer=Steps)
async def get_steps(exchange: Exchange) -> Any:
    """When each model and tool call ran, and the tokens that it used."""
    return Steps(timeline(await journal_of(exchange.runtime.store, await exchange.own_run())))


@operation(answer=Run, accepts=True)
async def cancel_run(exchange: Exchange) -> Any:
    """Stop a queued, running or paused run. One that has ended stays as it is."""
    run = await control.cancel(exchange.runtime, await exchange.own_run(), Attempt(exchange.deadline))
    return run_response(exchange, exchange.viewer.own_run(run))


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
]
