"""Where the clients differ: event loops, cancellation and types."""

import asyncio
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from botocore.credentials import Credentials

from sinan_core.client import AsyncClient, Client, ClientError
from sinan_core.testing import Reply
from tests.support.cloudformation import ROOT
from tests.support.processes import sh


class NoAgents(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.authorization = self.headers["authorization"]
        self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"agents": []}')


@pytest.fixture
def api():
    with HTTPServer(("127.0.0.1", 0), NoAgents) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
async def silent_api():
    """Sends one event and no more. `hung_up` is set when the client closes the connection."""

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        writer.write(b'id: 0.0.1\nevent: text_delta\ndata: {"delta": "Hi"}\n\n')
        await reader.read()
        writer.close()
        server.hung_up.set()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        server.url, server.hung_up = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", asyncio.Event()
        yield server


def test_both_have_the_same_methods():
    sync, other = ({name for name in dir(kind) if callable(getattr(kind, name))} for kind in (Client, AsyncClient))
    assert {name for name in sync ^ other if not name.startswith("_")} == {"close", "aclose"}


def test_the_synchronous_client_works_in_a_loop_and_outlives_it(sinan):
    sinan.model.script(Reply(["One ", "two."]))
    threads = []

    async def begin():
        stream = client.stream("greeter", "Hi")
        return stream, next(stream).name, next(client.sessions()).session_id

    with Client(sinan.url, token=lambda: threads.append(threading.current_thread()) or "t") as client:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as loop:
            stream, first, session = loop.run(begin())
        assert (first, stream.result().session_id, stream.text) == ("run", session, "One two.")
    assert set(threads) == {threading.current_thread()}


@pytest.mark.parametrize("slow", ["token", "finding credentials", "refreshing credentials"])
async def test_signing_does_not_block_the_loop(api, monkeypatch, slow):
    loop, credentials = asyncio.get_running_loop(), Credentials("AKID", "secret")

    def needing_the_loop(value):
        return lambda *_: asyncio.run_coroutine_threadsafe(asyncio.sleep(0, value), loop).result(5)

    if slow == "refreshing credentials":
        credentials.get_frozen_credentials = needing_the_loop(credentials.get_frozen_credentials())
    monkeypatch.setattr("botocore.session.Session.get_credentials", needing_the_loop(credentials))
    options = {"token": needing_the_loop("AKID")} if slow == "token" else {"region": "eu-west-1"}
    async with AsyncClient(api.url, **options) as client:
        assert (await client.agents(), "AKID" in api.authorization) == ([], True)


def test_missing_credentials_are_an_error_of_the_client(connect, api, monkeypatch):
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda session: None)
    with pytest.raises(ClientError, match="no AWS credentials"):
        connect(api.url, region="eu-west-1").agents()


async def test_only_the_async_client_takes_an_async_token(api):
    async with AsyncClient(api.url, token=lambda: asyncio.sleep(0, "fresh")) as client:
        await client.agents()
    assert api.authorization == "Bearer fresh"
    with Client(api.url, token=lambda: asyncio.sleep(0, "fresh")) as client, pytest.raises(TypeError, match="Async"):
        client.agents()


@pytest.mark.parametrize("during", ["a read", "the handling of an event"])
async def test_cancelling_a_reader_closes_its_connection(silent_api, during):
    has_read = asyncio.Event()

    async def reading():
        async for _ in stream:
            has_read.set()

    async def handling():
        async with stream:
            await anext(stream)
            has_read.set()
            await asyncio.Event().wait()

    async with AsyncClient(silent_api.url) as client, asyncio.timeout(20):
        stream = await client.events("r")
        task = asyncio.create_task(reading() if during == "a read" else handling())
        await has_read.wait()
        task.cancel()
        await asyncio.wait([task])
        await silent_api.hung_up.wait()
        assert (task.cancelled(), stream.text, [event async for event in stream]) == (True, "Hi", [])


async def test_closing_a_stream_ends_the_task_that_reads_it(silent_api):
    async with AsyncClient(silent_api.url) as client, asyncio.timeout(20):
        stream = await client.events("r")
        await anext(stream)
        reading = asyncio.ensure_future(anext(stream, None))
        await asyncio.sleep(0)
        await stream.aclose()
        await silent_api.hung_up.wait()
        assert await reading is None


async def test_turns_overlap_on_one_async_client(sinan):
    both = threading.Barrier(2, timeout=20)
    sinan.model.rule = lambda request: (both.wait(), request.user_text)[1]
    async with AsyncClient(sinan.url) as client:
        runs = await asyncio.gather(client.run("greeter", "a"), client.run("greeter", "b"))
    assert [run.response for run in runs] == ["a", "b"]


@pytest.mark.slow
def test_a_users_code_is_precisely_typed():
    sh(sys.executable, "-m", "mypy", Path(__file__).with_name("typed_usage.py"), cwd=ROOT)
