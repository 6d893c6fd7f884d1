"""A session's turns, ended or not, a page at a time."""

from __future__ import annotations

from dataclasses import replace

from sinan_core.runtime.request import RunRequest
from sinan_core.stores.head import SessionKey
from sinan_core.stores.record import RunRecord
from sinan_core.stores.store import Store
from sinan_core.types.sessions import Turn


def read_turns(
    store: Store, key: SessionKey, limit: int, cursor: int | None, *, newest_first: bool
) -> tuple[list[Turn], int | None]:
    """The turns after `cursor`, and the next page's cursor if there is one. It blocks, as the store's parts do.

    An ended turn has a numbered row. An open one is in its run's record, and counts on from there.
    """
    head = store.sessions.find(key)
    every = range(head.floor + 1, head.turns + len(head.open_runs) + 1)
    if newest_first:
        left = range(every.start, min(cursor or every.stop, every.stop))
        numbers = left[-limit:]
    else:
        left = range(max((cursor or 0) + 1, every.start), every.stop)
        numbers = left[:limit]
    turns = {number: _with_its_run(store, turn) for number, turn in store.sessions.ended_turns(head, numbers).items()}
    for number, run_id in enumerate(head.open_runs, head.turns + 1):
        if number in numbers and (record := store.runs.get(key.owner, run_id)):
            turns[number] = _turn_of(store, record)
    in_order = numbers[::-1] if newest_first else numbers
    return [turns[number] for number in in_order if number in turns], in_order[-1] if len(left) > limit else None


def _turn_of(store: Store, record: RunRecord) -> Turn:
    run, request = store.runs.result(record), store.runs.request(record)
    asked = RunRequest.from_stored(request) if request else None
    return Turn(
        run_id=record.run_id,
        created_at=record.created / 1000,
        user=record.identity.name,
        agent=run.agent if run else record.agent,
        status=record.status,
        message=asked.message if asked and not asked.origin else None,
        response=run.response if run else None,
    )


def _with_its_run(store: Store, turn: Turn) -> Turn:
    """A turn of format 1 has its time, agent and status only in its run's record."""
    if turn.created_at is None and turn.run_id and (record := store.runs.get(turn.user, turn.run_id)):
        return replace(_turn_of(store, record), message=turn.message)
    return turn
