"""A session's turns, ended or not, a page at a time."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, islice

from sinan_core.runtime.runs.cuts import as_transcript_shows
from sinan_core.runtime.runs.reading import stored_request
from sinan_core.runtime.runs.run_view import run_view, turn_of
from sinan_core.stores.head import Head, SessionKey
from sinan_core.stores.record import RunRecord
from sinan_core.stores.store import Store
from sinan_core.types.sessions import Turn


def read_turns(
    store: Store, key: SessionKey, limit: int, cursor: int | None, *, newest_first: bool
) -> tuple[list[Turn], int | None]:
    """The turns after `cursor`, and the next page's cursor if there is one. It blocks, as the store's parts do.

    An ended turn has a numbered row. An open one is in its run's record, and counts on from there.
    """
    while True:
        head = as_transcript_shows(store, key.find(store.rows))
        numbers, more = _page(head, limit, cursor, newest_first=newest_first)
        line = enumerate(head.open_runs, head.turns + 1)
        records = {number: store.runs.get(key.owner, run_id) for number, run_id in line if number in numbers}
        if not any(record and record.ended for record in records.values()) or key.read(store.rows).turns == head.turns:
            break  # otherwise a run has just ended, and its message is now in its row
    ended = store.sessions.ended_turns(head, range(min(numbers), max(numbers) + 1)) if numbers else {}
    turns = {number: _with_its_run(store, turn) for number, turn in ended.items() if _says_anything(turn)}
    turns |= {number: _turn_in(store, record) for number, record in records.items() if record}
    return [turns[number] for number in numbers if number in turns], more


def _page(head: Head, limit: int, cursor: int | None, *, newest_first: bool) -> tuple[list[int], int | None]:
    first, stop = head.floor + 1, head.turns + len(head.open_runs) + 1
    if newest_first:
        stretches = [each[::-1] for each in reversed(head.gaps.around(range(first, min(cursor or stop, stop))))]
    else:
        stretches = head.gaps.around(range(max((cursor or 0) + 1, first), stop))
    numbers = list(islice(chain(*stretches), limit + 1))
    return numbers[:limit], numbers[limit - 1] if len(numbers) > limit else None


def _says_anything(turn: Turn) -> bool:
    """A row can hold only items for the model, such as the calls that a fork has left behind."""
    return (turn.run_id, turn.message, turn.response) != (None, None, None)


def _turn_in(store: Store, record: RunRecord) -> Turn:
    run = replace(store.runs.result(record) or run_view(record, record.status), status=record.status)
    request = stored_request(store, record)
    return turn_of(record, run, request, request.message if request else None)


def _with_its_run(store: Store, turn: Turn) -> Turn:
    """A turn of format 1 has its time, agent, status and feedback only in its run's record."""
    if turn.created_at is None and turn.run_id and (record := store.runs.get(turn.user, turn.run_id)):
        return replace(_turn_in(store, record), message=turn.message, copied_from=turn.copied_from)
    return turn
