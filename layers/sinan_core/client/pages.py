"""A listing as one sequence."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import Any, TypeVar

from sinan_core.client.connection import Call, Connection

T = TypeVar("T")


class Pages(AsyncIterator[T]):
    """What each page has under `name`. A page is fetched when the one before it has been used up."""

    def __init__(self, connection: Connection, first: Call, name: str, parse: Callable[[dict[str, Any]], T]) -> None:
        self._connection = connection
        self._next: Call | None = first
        self._name = name
        self._parse = parse
        self._unread: deque[dict[str, Any]] = deque()

    async def __anext__(self) -> T:
        while not self._unread:
            if not (call := self._next):
                raise StopAsyncIteration
            page = await self._connection.json(call)
            self._unread.extend(page[self._name])
            self._next = replace(call, query={**call.query, "cursor": page["next"]}) if page.get("next") else None
        return self._parse(self._unread.popleft())
