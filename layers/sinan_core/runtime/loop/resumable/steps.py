"""The steps that a resumable tool takes."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from sinan_core.errors import StepFailed
from sinan_core.items import output_as_text
from sinan_core.plain_json import as_text, dumps, loads_stored
from sinan_core.run_info import acting_as
from sinan_core.runtime.journal.entries import Begun, Result
from sinan_core.runtime.journal.places import Place
from sinan_core.runtime.loop.scope import RunScope
from sinan_core.runtime.tool_results import MAX_RESULT_CHARS
from sinan_core.sdk.failures import log_fields
from sinan_core.sdk.tool_errors import message_for_model
from sinan_core.user_code import TOOL_THREADS, call_user_code

log = logging.getLogger("sinan")


class CutOff(Exception):
    """A step has no result that the body could go on with, and so the call must end."""


class ToolSteps:
    """A step's value is recorded as `[value]`, and its failure as `[message, type]`."""

    def __init__(self, run: RunScope, call: Begun, module: str) -> None:
        self._run = run
        self._call = call
        self._module = module
        self._result_chars = 0
        self._being_saved = 0

    async def take(self, place: Place, name: str, work: Callable[[], Any], idempotent: bool) -> Any:
        is_new = place.result not in self._run.journal
        result = await self._run.steps.step(place.result, partial(self._carry_out, place, name, work, idempotent))
        if is_new:
            self._being_saved += 1
            try:
                await self._run.journal.save()
            finally:
                self._being_saved -= 1
        if result.unknown:
            raise CutOff(output_as_text(result.output) or "One of its steps was cut off.")
        text = output_as_text(result.output)
        self._result_chars += len(text)
        if result.failed:
            raise StepFailed(*loads_stored(text))
        return loads_stored(text)[0]

    async def let_recorded_ones_end(self) -> None:
        """A wait that is recorded after a step must not reach the body before it."""
        if self._being_saved:
            await self._run.journal.save()

    async def _carry_out(self, place: Place, name: str, work: Callable[[], Any], idempotent: bool) -> Result:
        run, call, clock, info = self._run, self._call, self._run.dependencies.clock, self._run.info(place)
        if run.steps.must_not_repeat(place, repeatable=idempotent):
            return Result(failed=True, unknown=True)
        begun = Begun(call.id, call.tool, info.idempotency_key, call.agent, clock.now(), idempotent, step=name)
        async with run.steps.effect(place, begun):
            try:
                with acting_as(info):
                    value = await call_user_code(work, threads=TOOL_THREADS)
            except Exception as error:
                log.warning("A step raised", extra={"tool": call.tool, **log_fields(error)})
                failure = [message_for_model(error, self._module), type(error).__name__]
                return Result(dumps(failure), failed=True, ended=clock.now())
        return replace(self._result_of(value), ended=clock.now())

    def _result_of(self, value: Any) -> Result:
        """A value that cannot be kept is no failure of the step, which the body might answer by taking it again."""
        try:
            text = as_text([value])
        except Exception as error:
            log.warning("A step's result is not JSON", extra=log_fields(error))
            return Result("A step has taken effect, but its result cannot be written as JSON.", True, unknown=True)
        if self._result_chars + len(text) > MAX_RESULT_CHARS:
            return Result("A step has taken effect, but its result is too large to be kept.", True, unknown=True)
        return Result(text)
