"""All that differs between the two clients: how they wait.

The rest of the package is written once, as coroutines that await nothing but an `Io`. Those of `BlockingIo` block the
thread and never suspend, so `finish` can take any such coroutine to its end in one step, with no event loop.
Async generators are avoided, because a loop that happens to be running would adopt them and close them.
"""

import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar, cast

import anyio
import httpx2

T = TypeVar("T")


class EventReader(Protocol):
    """The Server-Sent Events of one response."""

    async def read(self) -> httpx2.ServerSentEvent | None:
        """`None` at the end."""

    async def close(self) -> None: ...


class Io(Protocol):
    def __init__(self, **options: Any) -> None:
        """`options` are those of an httpx2 client."""

    @property
    def http(self) -> httpx2.Client | httpx2.AsyncClient: ...

    async def send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response: ...

    async def read(self, response: httpx2.Response) -> bytes: ...

    def events(self, response: httpx2.Response) -> EventReader: ...

    async def sleep(self, seconds: float) -> None: ...

    async def call(self, work: Callable[[], T]) -> T:
        """Do something that may block."""

    async def close(self) -> None: ...


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that awaits only a `BlockingIo`."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast(T, stop.value)
    coroutine.close()
    raise TypeError("Client cannot wait for an async function. Use AsyncClient.")


class BlockingIo:
    def __init__(self, **options: Any) -> None:
        self.http = httpx2.Client(**options)

    async def send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response:
        return self.http.send(request, stream=stream)

    async def read(self, response: httpx2.Response) -> bytes:
        return response.read()

    def events(self, response: httpx2.Response) -> EventReader:
        return _BlockingReader(response)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def call(self, work: Callable[[], T]) -> T:
        return work()

    async def close(self) -> None:
        self.http.close()


class _BlockingReader:
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response
        self._events = iter(httpx2.EventSource(response, max_event_size=None))

    async def read(self) -> httpx2.ServerSentEvent | None:
        return next(self._events, None)

    async def close(self) -> None:
        self._response.close()


class AsyncIo:
    def __init__(self, **options: Any) -> None:
        self.http = httpx2.AsyncClient(**options)

    async def send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response:
        return await self.http.send(request, stream=stream)

    async def read(self, response: httpx2.Response) -> bytes:
        return await response.aread()

    def events(self, response: httpx2.Response) -> EventReader:
        return _AsyncReader(response)

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def call(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)

    async def close(self) -> None:
        await self.http.aclose()


class _AsyncReader:
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response
        self._events = aiter(httpx2.EventSource(response, max_event_size=None))

    async def read(self) -> httpx2.ServerSentEvent | None:
        return await anext(self._events, None)

    async def close(self) -> None:
        await self._response.aclose()
