"""Forking: a new session that begins as a copy of another, up to one of its turns."""

from __future__ import annotations

from sinan_core.errors import NotFound
from sinan_core.items import Item
from sinan_core.runtime.journal.history import turn_items
from sinan_core.runtime.journal.lasting import harmless_tools, lasting_items
from sinan_core.runtime.request import new_session_id
from sinan_core.runtime.runs.cuts import as_transcript_shows, cut_between, without_turns_from
from sinan_core.runtime.runs.reading import journal_of
from sinan_core.stores.head import Head, SessionKey
from sinan_core.stores.store import Store
from sinan_core.types.sessions import Session


async def fork(store: Store, key: SessionKey, before: str | None = None) -> Session:
    """Copy the ended turns that come before the run `before`, or all of them.

    The model is also told of the calls that have acted in the turns which are left out, open ones included.
    """
    head = await store.call(key.find, store.rows)
    shorter: Head | None = await store.call(as_transcript_shows, store, head)
    if shorter and before is not None and before not in head.open_runs:
        shorter = await store.call(without_turns_from, store, shorter, before)
    if shorter is None:
        raise NotFound("turn")
    cut = await store.call(cut_between, store, head, shorter)
    lasting = [*cut.lasting, *await _lasting_of_open_runs(store, head)]
    new = SessionKey(key.owner, new_session_id())
    session = await store.call(store.copying.copy, cut.head, cut.agent, new, lasting)
    if (await store.call(store.line.head, key)).floor != head.floor:  # it was deleted meanwhile, so turns are missing
        await store.call(store.sessions.delete, new)
        raise NotFound("session")
    return session


async def _lasting_of_open_runs(store: Store, head: Head) -> list[Item]:
    lasting: list[Item] = []
    for run_id in head.open_runs:
        record = await store.call(store.runs.get, head.key.owner, run_id)
        if record and record.attempts:
            journal = await journal_of(store, record)
            lasting += lasting_items(turn_items("", journal, completed=False), harmless_tools(journal))
    return lasting
