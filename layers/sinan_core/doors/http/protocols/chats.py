"""A front end's chat as a session: its new, edited and repeated messages, and stopping it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sinan_core.doors.http.exchange import Exchange, route
from sinan_core.doors.http.operations import operation
from sinan_core.errors import NotFound, SessionBusy
from sinan_core.runtime.request import Attempt, RunRequest
from sinan_core.runtime.runs import admission, control
from sinan_core.runtime.runs.handles import RunHandle
from sinan_core.runtime.runs.reading import current_view
from sinan_core.runtime.runs.transcript import read_turns
from sinan_core.stores.head import SessionKey
from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import digest
from sinan_core.types.runs import RUNNING, Run
from sinan_core.types.sessions import Message, OnBusy, Turn, text_in
from sinan_core.types.shape import Shape

MAX_TURNS_SEARCHED = 500
_FIRST_PAGE, _LATER_PAGES = 2, 50


@dataclass(frozen=True)
class Chat:
    """One of the caller's sessions, which need not exist yet."""

    exchange: Exchange
    session_id: str

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.exchange.identity.owner, self.session_id)

    async def run(self, run_id: str | None) -> RunRecord | None:
        """That run, if it is this chat's."""
        store = self.exchange.runtime.store
        record = await store.call(store.runs.get, self.key.owner, run_id) if run_id else None
        return record if record and record.session_id == self.session_id else None

    async def open_run(self) -> RunRecord | None:
        store = self.exchange.runtime.store
        return await self.run(next(iter((await store.call(store.line.head, self.key)).open_runs), None))

    async def page(self, limit: int, cursor: int | None = None) -> tuple[list[Turn], int | None]:
        """Turns, newest first."""
        store = self.exchange.runtime.store
        try:
            return await store.call(read_turns, store, self.key, limit, cursor, newest_first=True)
        except NotFound:
            return [], None

    async def turns(self) -> AsyncIterator[Turn]:
        """Newest first, and no more than `MAX_TURNS_SEARCHED` or so."""
        turns, cursor = await self.page(_FIRST_PAGE)
        for _ in range(MAX_TURNS_SEARCHED // _LATER_PAGES + 1):
            for turn in turns:
                yield turn
            if cursor is None:
                return
            turns, cursor = await self.page(_LATER_PAGES, cursor)

    async def turns_of(self, message_id: str, earlier_ids: Collection[str]) -> list[Turn]:
        """Those of a user's message, newest first. It has several if a replacement has failed.

        The search ends at a message that the client has before this one.
        """
        found = []
        async for turn in self.turns():
            ids = {turn.message_id, stand_in_id(turn)}
            if message_id in ids:
                found.append(turn)
            elif any(each in earlier_ids for each in ids):
                break
        return found

    async def run_that_has(self, request: RunRequest, turns: list[Turn]) -> RunRecord | None:
        """That of the newest of the message's `turns`, if it has this very message."""
        if not turns or not (record := await self.run(turns[0].run_id)):
            return None
        if turns[0].message is not None:
            return record if is_same(turns[0].message, request.message) else None
        # It ended before its message could be kept. It may have been an edit of any turn of the message.
        as_sent = (replace(request, replace=each) for each in (None, *(turn.run_id for turn in turns[1:])))
        return record if any(each.record(record.run_id).fingerprint == record.fingerprint for each in as_sent) else None

    async def send(self, request: RunRequest, on_busy: OnBusy | None) -> RunHandle:
        """A new message. Its id makes the run's, so a request that comes twice is one run."""
        return await begin(self.exchange, replace(request, run_id=self._run_id(request)), on_busy)

    async def send_again(
        self, request: RunRequest, turns: list[Turn], on_busy: OnBusy | None, occasion: str | None = None
    ) -> RunHandle | RunRecord:
        """In place of the message's `turns` and all later ones. Requests with the same `occasion` are one run."""
        if not turns:  # it was never admitted
            return await self.send(request, on_busy)
        newest = turns[0]
        is_repeat = is_running_with(newest, request.message)
        run_id = self._run_id(request, self.exchange.run_id or occasion or newest.run_id, text_in(request.message))
        if record := await self.run(newest.run_id if is_repeat else run_id):
            return record
        return await begin(self.exchange, replace(request, run_id=run_id, replace=turns[-1].run_id), on_busy)

    def _run_id(self, request: RunRequest, *more: object) -> str:
        return f"run_{digest('message', self.key.owner, self.session_id, request.message_id, *more)}"


async def begin(exchange: Exchange, request: RunRequest, on_busy: OnBusy | None, *, stream: bool = True) -> RunHandle:
    """By default a replacement interrupts, and another message only ends a pause that waits for this client's word."""
    runtime, attempt = exchange.runtime, Attempt(exchange.deadline, stream)
    try:
        return await admission.begin(
            runtime, request, attempt, on_busy or ("interrupt" if request.replace else "reject")
        )
    except SessionBusy:
        if on_busy or not await _give_way(exchange, request):
            raise
    return await admission.begin(runtime, request, attempt)


async def accept(exchange: Exchange, request: RunRequest, on_busy: OnBusy | None) -> RunRecord:
    """As `begin`, but the run is left to a worker."""
    runtime = exchange.runtime
    try:
        record = await admission.accept(runtime, request, exchange.deadline, on_busy or "reject")
    except SessionBusy:
        if on_busy or not await _give_way(exchange, request):
            raise
        record = await admission.accept(runtime, request, exchange.deadline, "reject")
    await runtime.wake_for(record)
    return record


async def _give_way(exchange: Exchange, request: RunRequest) -> bool:
    """Cancel the session's run if it waits for nothing but questions and the client's tools."""
    runtime = exchange.runtime
    record = await Chat(exchange, request.session_id).open_run() if request.session_id else None
    run = await current_view(runtime, record) if record and record.paused else None
    if not (record and run) or run.approvals or run.waits:
        return False
    await control.cancel(runtime, record, Attempt(exchange.deadline))
    return True


def stand_in_id(turn: Turn) -> str:
    """For a user's message that has no id of the client's, or shares it with an earlier turn."""
    return f"user-{turn.run_id or digest(turn.created_at, turn.message)}"


def is_running_with(turn: Turn, sent: Message) -> bool:
    return turn.status in RUNNING and is_same(turn.message, sent)


def is_same(stored: Message | None, sent: Message) -> bool:
    if stored is None or text_in(stored) != text_in(sent):
        return False
    kept, given = _files_in(stored), _files_in(sent)
    return len(kept) == len(given) and all(map(_is_same_file, kept, given))


def _files_in(message: Message) -> list[Mapping[str, Any]]:
    return [] if isinstance(message, str) else [part for part in message if part["type"] == "file"]


def _is_same_file(stored: Mapping[str, Any], sent: Mapping[str, Any]) -> bool:
    """One that is sent inline has no id yet, and is known by its size."""
    if "data" not in sent:
        return bool(stored["file_id"] == sent["file_id"])
    return stored.get("size") == len("".join(sent["data"].split()).rstrip("=")) * 3 // 4


def addressed_agent(exchange: Exchange, name: str, kind: str = "agent") -> str:
    if name not in (agent.name for agent in exchange.agents):
        raise NotFound(kind)
    return name


@dataclass(frozen=True)
class Cancelled(Shape):
    runs: list[Run]


@operation(answer=Cancelled)
async def cancel_session(exchange: Exchange) -> Any:
    """Stop a session's queued, running and paused runs, and give them. Its detached calls go on."""
    store, chat = exchange.runtime.store, Chat(exchange, exchange.request.path_params["session_id"])
    run_ids = (await store.call(chat.key.find, store.rows)).open_runs
    await control.cancel_all(exchange.runtime, chat.key, run_ids, Attempt(exchange.deadline))
    records = [await chat.run(run_id) for run_id in run_ids]
    return Cancelled([await exchange.viewer.view(record) for record in records if record])


routes = [route("POST", "/v1/sessions/{session_id}/cancel", cancel_session)]
