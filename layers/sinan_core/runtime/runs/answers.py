"""Giving a run what it waits for. Each wait takes one answer, also while the run is busy with other calls."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from sinan_core.errors import NotFound, Refusal
from sinan_core.plain_json import dumps
from sinan_core.runtime.dependencies import Dependencies
from sinan_core.runtime.runs.reading import find, view_and_answers
from sinan_core.sdk.arguments import schema_problems
from sinan_core.stores.answers import Answer, signal_id
from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import digest
from sinan_core.stores.store import Store
from sinan_core.text import MAX_ID_CHARS, is_an_id
from sinan_core.types.runs import Run

MAX_ANSWER_CHARS = 4_000_000
"""What all decisions, answers and signals of one run may add up to."""
MAX_SIGNALS = 1000

NewAnswers = Callable[[RunRecord, Run, Mapping[str, Answer]], Awaitable[dict[str, Answer]]]
"""From the run as it stands and the answers that it has, those to add. It raises a `Refusal` to add none."""


async def give(dependencies: Dependencies, record: RunRecord, new_answers: NewAnswers) -> RunRecord:
    """Store all of the new answers or none, and end the run's pause if it was waiting for one of them."""
    store = dependencies.store
    while True:
        run, answers = await view_and_answers(dependencies, record)
        new = await new_answers(record, run, answers)
        if not new:
            return record
        answers |= new
        if sum(len(dumps(answer.value)) for answer in answers.values()) > MAX_ANSWER_CHARS:
            raise Refusal("too_large", f"A run's answers and signals may have {MAX_ANSWER_CHARS:,} characters in all.")
        awaited = {signal_id(wait.name) for wait in run.waits if wait.kind == "signal"}
        wakes = any(answer.kind != "signal" or wait_id in awaited for wait_id, answer in new.items())
        if changed := await store.call(store.runs.answer, record, answers, wakes=wakes):
            return changed
        record = await find(store, record.owner, record.run_id)


async def answer(dependencies: Dependencies, record: RunRecord, values: list[tuple[str, Any]]) -> RunRecord:
    """Answer questions and calls of the client's tools, each given by its id."""
    clock = dependencies.clock

    async def new_answers(record: RunRecord, run: Run, given: Mapping[str, Answer]) -> dict[str, Answer]:
        asked = {each.id: each.schema for each in run.questions if not clock.has_passed(each.expires_at)}
        asked |= {each.id: {} for each in run.client_calls if not clock.has_passed(each.expires_at)}
        new: dict[str, Answer] = {}
        for question_id, value in values:
            if _is_repeat(new.get(question_id) or given.get(question_id), value):
                continue
            if question_id not in asked and record.status == "requires_action":
                raise NotFound("pending_question")
            if question_id not in asked:
                raise Refusal("not_awaiting_answer", f"The run is {record.status}, and is not waiting for this answer.")
            if problems := schema_problems(asked[question_id], value):
                raise Refusal("invalid_request", f"The answer does not fit the question's schema: {problems}")
            new[question_id] = Answer(value, at=clock.now(), kind="answer", digest=digest(value))
        return new

    return await give(dependencies, record, new_answers)


async def signal(dependencies: Dependencies, record: RunRecord, name: str, value: Any) -> list[RunRecord]:
    """Give a signal to a run, and to those that have taken over its detached calls. Returns them, that run first."""
    if not is_an_id(name):
        raise Refusal("invalid_request", f"The name of a signal has 1 to {MAX_ID_CHARS} printable characters.")
    if value is None:
        raise Refusal("invalid_request", "value: null is what a tool gets after a timeout; leave it out to send true")
    store, wait_id = dependencies.store, signal_id(name)
    new = Answer(value, at=store.clock.now(), kind="signal", digest=digest(value))

    async def first_of_its_name(record: RunRecord, run: Run, given: Mapping[str, Answer]) -> dict[str, Answer]:
        if _is_repeat(given.get(wait_id), value):
            return {}
        if record.ended and not await _still_apart(store, record):
            raise Refusal("run_ended", f"The run is {record.status}, and takes no more signals.")
        if sum(answer.kind == "signal" for answer in given.values()) >= MAX_SIGNALS:
            raise Refusal("too_large", f"A run can be sent at most {MAX_SIGNALS:,} signals.")
        return {wait_id: replace(new, value=None) if record.ended else new}

    async def passed_on(other: RunRecord, run: Run, given: Mapping[str, Answer]) -> dict[str, Answer]:
        return {wait_id: replace(new, is_inherited=True)} if other.apart and wait_id not in given else {}

    record = await give(dependencies, record, first_of_its_name)
    return [record, *[await give(dependencies, other, passed_on) for other in await _still_apart(store, record)]]


async def _still_apart(store: Store, origin: RunRecord) -> list[RunRecord]:
    records = await asyncio.gather(*(store.call(store.runs.get, origin.owner, run_id) for run_id in origin.detached))
    return [record for record in records if record and record.apart]


async def end_pause_if_due(dependencies: Dependencies, record: RunRecord) -> RunRecord:
    """For a library run, which no sweep wakes when a sleep or a timeout is over."""
    store = dependencies.store
    if not record.paused:
        return record
    run, answers = await view_and_answers(dependencies, record)
    if not store.clock.has_passed(run.expires_at):
        return record
    woken = await store.call(store.runs.answer, record, answers, wakes=True)
    return woken or await find(store, record.owner, record.run_id)


def _is_repeat(earlier: Answer | None, value: Any) -> bool:
    """Raises if the wait has had another value."""
    if earlier and earlier.kind == "moved":
        raise NotFound("pending_question")
    if earlier and (earlier.kind == "decision" or earlier.digest != digest(value)):
        raise Refusal("already_answered", "Another value has been given already, and that one counts.")
    return earlier is not None
