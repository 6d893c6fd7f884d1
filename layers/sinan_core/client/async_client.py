"""The client for async code."""

from typing import Self, Unpack

from sinan_core.client.api import Api
from sinan_core.client.connection import ClientOptions, Connection
from sinan_core.client.signing import AsyncToken
from sinan_core.client.waiting import AsyncIo


class AsyncClient(Api):
    """Talks to one stack, without blocking the event loop. Cancelling a call does not stop its run.

    Args:
        url: The base URL, with the stage if it is deployed.
        token: An API key or JWT, or a function that returns a current one. A function that is not async is called
            in a thread. Without a token, requests are signed with SigV4.
    """

    def __init__(self, url: str, *, token: AsyncToken | None = None, **options: Unpack[ClientOptions]) -> None:
        super().__init__(Connection(AsyncIo, url, token, options))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self.connection.close()
