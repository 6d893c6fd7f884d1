"""The routes of the Responses protocol."""

from __future__ import annotations

from typing import Any

from starlette.responses import JSONResponse

from sinan_core.doors.http.exchange import KEY_HEADER, EventStream, Exchange, route
from sinan_core.doors.http.operations import operation
from sinan_core.doors.http.protocols.chats import addressed_agent
from sinan_core.doors.http.protocols.following import Following, follow
from sinan_core.doors.http.protocols.openai_clients import (
    NO_RETRY,
    error_of,
    final_status,
    is_ai_sdk,
    with_openai_errors,
)
from sinan_core.doors.http.protocols.parts import Ending, Part, Pause, split_at_pause
from sinan_core.doors.http.protocols.responses.bodies import ResponseBody, ResponseObject, RetrieveQuery
from sinan_core.doors.http.protocols.responses.ids import ResponseId
from sinan_core.doors.http.protocols.responses.response import Response
from sinan_core.doors.http.protocols.responses.turns import own_run, take_input
from sinan_core.errors import NotFound
from sinan_core.runtime.request import Attempt
from sinan_core.runtime.runs import control
from sinan_core.runtime.runs.reading import find
from sinan_core.stores.record import RunRecord

_ECHOED = {"previous_response_id", "background", "temperature", "top_p"}


@operation(body=ResponseBody, answer=ResponseObject, streams=True, headers=KEY_HEADER)
@with_openai_errors
async def create_response(exchange: Exchange) -> Any:
    """Run one turn, or carry on a paused one with the outputs of its calls and the responses to its approvals."""
    body = await exchange.body(ResponseBody)
    run, pauses = await take_input(exchange, addressed_agent(exchange, body.model, "model"), body)
    following, echoed = await follow(exchange, run, verbatim=True), body.model_dump(include=_ECHOED, exclude_none=True)
    response, past = _response(exchange, following, pauses, echoed, -1 if body.stream else None)
    if body.stream:
        return _stream(following, response, past)
    if body.background:
        return await _as_it_stands(following, response, past)
    response.write(past)
    if following.executes or not response.is_over:
        async for each in following.rest():
            if not isinstance(each, Ending):
                response.write(each)
            elif not response.is_over and (problem := each.problem):
                return JSONResponse(error_of(problem, str(response.id), "responses"), final_status(problem), NO_RETRY)
            else:
                response.end(each)
    return response.as_object()


@operation(query=RetrieveQuery, answer=ResponseObject, streams=True)
async def get_response(exchange: Exchange) -> Any:
    """A response as it stands, or its events."""
    query, (record, pauses) = exchange.query(RetrieveQuery), await _named(exchange)
    await exchange.runtime.revive(record)
    return await _read(exchange, record, pauses, query.starting_after if query.stream else None)


@operation(answer=ResponseObject)
async def cancel_response(exchange: Exchange) -> Any:
    """Stop a response's run. A response that is over stays as it is."""
    record, pauses = await _named(exchange)
    await control.cancel(exchange.runtime, record, Attempt(exchange.deadline))
    return await _read(exchange, await find(exchange.runtime.store, record.owner, record.run_id), pauses, None)


async def _named(exchange: Exchange) -> tuple[RunRecord, int]:
    text = exchange.request.path_params["response_id"]
    named = ResponseId.of(text)
    if not (named and str(named) == text and (record := await own_run(exchange, named))):
        raise NotFound("response")
    return record, named.pauses


async def _read(exchange: Exchange, record: RunRecord, pauses: int, after: int | None) -> Any:
    following = await follow(exchange, record, verbatim=True)
    if pauses > sum(isinstance(part, Pause) for part in following.past):
        raise NotFound("response")
    response, past = _response(exchange, following, pauses, {}, after)
    return await _as_it_stands(following, response, past) if after is None else _stream(following, response, past)


def _response(
    exchange: Exchange, following: Following, pauses: int | None, echoed: dict[str, Any], after: int | None
) -> tuple[Response, list[Part]]:
    earlier, past = split_at_pause(following.past, pauses)
    streams_to_ai_sdk = after is not None and is_ai_sdk(exchange)
    return Response(following.record, earlier, echoed, after, streams_to_ai_sdk=streams_to_ai_sdk), past


def _stream(following: Following, response: Response, past: list[Part]) -> EventStream:
    if following.executes or not any(isinstance(part, Pause) and part.asks_the_client for part in past):
        return following.stream(response, past)
    return EventStream.of(response.begin() + response.write(past))


async def _as_it_stands(following: Following, response: Response, past: list[Part]) -> dict[str, Any]:
    response.write(past)
    response.end(await following.so_far())
    return response.as_object()


routes = [
    route("POST", "/v1/responses", create_response),
    route("GET", "/v1/responses/{response_id}", get_response),
    route("POST", "/v1/responses/{response_id}/cancel", cancel_response),
]
