"""A run as the answer to a request: as JSON, or as its events."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from starlette.responses import JSONResponse

from sinan_core.doors.http.exchange import EventStream, Exchange, framed
from sinan_core.runtime.runs.handles import LiveRun, RunHandle
from sinan_core.types.runs import Run


async def deliver(exchange: Exchange, run: RunHandle, stream: bool) -> Any:
    """For the run's owner."""
    if stream:
        return EventStream(framed(run.batches(), exchange.viewer), executes=isinstance(run, LiveRun))
    return run_response(exchange, exchange.viewer.own_run(await run.result()))


def run_response(exchange: Exchange, run: Run, *, accepted: bool = False) -> JSONResponse:
    """`run` is as the caller may see it."""
    if accepted or not run.stopped:
        return JSONResponse(run.to_dict(), 202, {"Location": f"{exchange.root}/v1/runs/{quote(run.run_id, safe='')}"})
    return JSONResponse(run.to_dict())
