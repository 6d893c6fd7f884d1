import asyncio
import inspect
from collections.abc import AsyncIterator
from contextlib import ExitStack

import pytest

from sinan_core.client import AsyncClient, Client
from tests.support.shop_fixtures import ledger, proxy, shop, sinan_catalog  # noqa: F401


class OnLoop:
    """An async client, stream or listing, used on a real event loop by a test that is written for `Client`."""

    def __init__(self, loop, inner):
        self._loop, self._inner = loop, inner

    def _wait(self, value):
        if inspect.iscoroutine(value):
            value = self._loop.run(value)
        return OnLoop(self._loop, value) if isinstance(value, AsyncClient | AsyncIterator) else value

    def __getattr__(self, name):
        member = getattr(self._inner, name)
        return (lambda *args, **kwargs: self._wait(member(*args, **kwargs))) if callable(member) else member

    def __enter__(self):
        return self._wait(self._inner.__aenter__())

    def __exit__(self, *error):
        self._wait(self._inner.__aexit__(*error))

    def __iter__(self):
        while True:
            try:
                yield self._wait(anext(self._inner))
            except StopAsyncIteration:
                return


@pytest.fixture(params=["Client", pytest.param("AsyncClient", marks=pytest.mark.slow)])
def connect(request):
    """Makes clients of one kind."""
    with ExitStack() as cleanup:
        if request.param == "Client":
            yield lambda url, **options: cleanup.enter_context(Client(url, **options))
        else:
            loop = cleanup.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
            yield lambda url, **options: cleanup.enter_context(OnLoop(loop, AsyncClient(url, **options)))


@pytest.fixture
def client(connect, proxy):  # noqa: F811
    return connect(proxy.url + "/")


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    for module in ("connection", "stream"):
        monkeypatch.setattr(f"sinan_core.client.{module}.backoff", lambda attempt: 0)
