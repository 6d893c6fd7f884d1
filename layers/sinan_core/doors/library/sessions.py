"""The SDK's four-method session protocol, over each kind of table."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from sinan_core.errors import NotFound, StorageUnavailable
from sinan_core.items import without_envelope, without_references
from sinan_core.plain_json import made_plain
from sinan_core.settings import Settings
from sinan_core.stores.head import SessionKey
from sinan_core.stores.hold import Hold, LeaseLost
from sinan_core.stores.store import Store, dynamodb_store
from sinan_core.stores.tables.memory import MemoryTable
from sinan_core.text import clean_text
from sinan_core.types.files import File
from sinan_core.types.runs import MAX_COMMENT_CHARS, Feedback
from sinan_core.types.sessions import SessionChanges

if TYPE_CHECKING:
    from agents import SessionSettings

LOCAL_CALLER = "local"


class StoredSession:
    """A session whose history, lease and runs are all in one of Sinan's stores."""

    session_settings: SessionSettings | None = None

    def __init__(self, session_id: str, store: Store, caller: str = LOCAL_CALLER) -> None:
        self.session_id = session_id
        self.store = store
        self.key = SessionKey(caller, session_id)
        self._token: str | None = None

    async def get_items(self, limit: int | None = None) -> list[Any]:
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        items = await self.store.call(self.store.sessions.items, self.key, None if limit and limit < 0 else limit)
        return [without_references(item) for item in items]  # the SDK's own Runner could not send one

    async def add_items(self, items: list[Any]) -> None:
        await self.store.call(self.store.sessions.add, self.key, items, self._token)

    async def pop_item(self) -> Any:
        return await self.store.call(self.store.sessions.pop, self.key, self._token)

    async def clear_session(self) -> None:
        await self.store.call(self.store.sessions.delete, self.key, self._token)

    async def turns(self, limit: int = 20) -> list[dict[str, Any]]:
        """The newest turns of the transcript, oldest first."""
        from sinan_core.runtime.runs.transcript import read_turns  # loads the SDK

        try:
            turns, _ = await self.store.call(read_turns, self.store, self.key, limit, None, newest_first=True)
        except NotFound:
            return []
        return [turn.to_dict() for turn in reversed(turns)]

    async def read_file(self, file_id: str) -> File:
        """An attachment of this session, or a file that a tool has returned in it."""
        if not (file := await self.store.call(self.store.files.whole, self.key, file_id)):
            raise NotFound("file")
        return file

    async def describe(self, **changes: Unpack[SessionChanges]) -> dict[str, Any]:
        """Set the `title`, the `metadata` or both. `None` removes one."""
        return (await self.store.call(self.store.listing.describe, self.key, made_plain(changes))).to_dict()

    async def fork(self, before: str | None = None) -> StoredSession:
        """A new session in the same store, with copies of the turns before the run `before`, or of all."""
        from sinan_core.runtime.runs.forks import fork  # loads the SDK

        return StoredSession((await fork(self.store, self.key, before)).session_id, self.store, self.key.owner)

    async def feedback(self, run_id: str, score: Literal[1, -1], comment: str | None = None) -> None:
        """Rate a run that has ended."""
        if score not in (1, -1) or len(comment or "") > MAX_COMMENT_CHARS:
            raise ValueError(f"A score is 1 or -1, and a comment has at most {MAX_COMMENT_CHARS:,} characters.")
        if not (record := await self.store.call(self.store.runs.get, self.key.owner, run_id)):
            raise NotFound("run")
        feedback = Feedback(score, self.store.clock.now(), comment and clean_text(comment))
        await self.store.call(self.store.runs.rate, record, feedback)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Keep other turns out while you drive the SDK's `Runner` yourself; raises `SessionBusy` if one is running."""
        hold = await self.store.call(self.store.sessions.hold, self.key)
        self._token = hold.token
        renewal = asyncio.create_task(self._renew(hold))
        try:
            yield
        finally:
            renewal.cancel()
            self._token = None
            await self.store.call(self.store.sessions.release, hold)

    async def _renew(self, hold: Hold) -> None:
        with suppress(LeaseLost):  # the next write reports it
            while True:
                await self.store.clock.sleep(hold.seconds / 6)
                with suppress(StorageUnavailable):
                    await self.store.call(hold.keep)


class AgentSession(StoredSession):
    """A conversation in memory. `max_items` is where `needs_summarization()` turns true; nothing is dropped."""

    def __init__(self, session_id: str, initial_history: Sequence[Any] | None = None, max_items: int = 50) -> None:
        super().__init__(session_id, Store(MemoryTable()))
        self.max_items = max_items
        self.store.sessions.add(self.key, initial_history or ())

    async def add_items(self, items: list[Any]) -> None:
        await super().add_items([without_envelope(item) for item in items])

    def get_message_count(self) -> int:
        """The messages, without tool calls, their results and reasoning."""
        return sum("role" in item for item in self.store.sessions.items(self.key))

    def needs_summarization(self) -> bool:
        return self.get_message_count() > self.max_items


class DynamoDBSession(StoredSession):
    """A conversation in a stack's table, or in any table with the string keys `pk` and `sk`.

    `table_name` defaults to `SINAN_TABLE`; `client` is a boto3 DynamoDB client, if you need your own.
    """

    def __init__(
        self, session_id: str, table_name: str | None = None, *, caller: str = LOCAL_CALLER, client: Any = None
    ) -> None:
        settings = Settings.from_env()
        if not (name := table_name or settings.table):
            raise ValueError("DynamoDBSession needs a table: pass table_name or set SINAN_TABLE.")
        super().__init__(session_id, _shared_store(name, settings, client), caller)


_shared_store = lru_cache(8)(dynamodb_store)  # so that session objects share one history cache


class SQLiteSessionStore:
    """Conversations in an SQLite file. Its methods are synchronous; `session()` gives one to run agents on."""

    def __init__(self, db_path: str | Path = "data/conversations.db") -> None:
        from sinan_core.stores.tables.sqlite import SQLiteTable

        _warn_of_unread_messages(Path(db_path))
        table = SQLiteTable(db_path)
        self.close = table.close
        self._store = Store(table)

    def session(self, session_id: str) -> StoredSession:
        return StoredSession(session_id, self._store)

    def add_message(self, session_id: str, role: str, content: str) -> None:
        self._store.sessions.add(self.session(session_id).key, [{"role": role, "content": content}])

    def get_conversation_history(self, session_id: str, limit: int | None = None) -> list[dict[str, Any]]:
        """Every item, or the newest `limit`, oldest first."""
        return self._store.sessions.items(self.session(session_id).key, limit)

    def list_sessions(self, limit: int = 100, archived: bool = False, q: str = "") -> list[dict[str, Any]]:
        """With `q`, those that have its words in their title."""
        return [each.to_dict() for each in self._store.listing.page(LOCAL_CALLER, limit, None, archived, q)[0]]

    def archive_session(self, session_id: str) -> bool:
        return self._store.listing.archive(self.session(session_id).key)

    def clear_session(self, session_id: str) -> bool:
        return self._store.sessions.delete(self.session(session_id).key)


def _warn_of_unread_messages(path: Path) -> None:
    """A file of sinan-agentic-core opens without an error, and would seem to have lost its conversations."""
    import sqlite3

    if not path.is_file():
        return
    query = "SELECT 1 FROM messages JOIN sessions ON sessions.id = session_id WHERE is_archived IS NOT NULL LIMIT 1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as connection:
        if connection.execute(query).fetchone():
            warnings.warn(
                f"{path} has conversations of sinan-agentic-core, which this store does not read. "
                "Copy the rows of its table `messages` in with add_message, and then drop that table.",
                stacklevel=3,
            )
