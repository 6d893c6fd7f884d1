"""Fixtures for the tests of clients: the `shop` catalog behind the `sinan` fixture, and a proxy in front of it."""

import io
import threading
from contextlib import ExitStack, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from sinan_core.catalog import load_catalog


@pytest.fixture(scope="session")
def shop():
    return Path(__file__).with_name("shop")


@pytest.fixture(scope="module")
def sinan_catalog(shop):
    with redirect_stdout(io.StringIO()):
        return load_catalog(shop)


@pytest.fixture(autouse=True)
def ledger(tmp_path_factory, monkeypatch):
    """Reads what the shop's tools have done."""
    path = tmp_path_factory.mktemp("shop") / "ledger"
    path.touch()
    monkeypatch.setenv("SHOP_LEDGER", str(path))
    return lambda: path.read_text().splitlines()


class Hop(BaseHTTPRequestHandler):
    """Passes a request for /live/... to the stack, and sends back what `server.alter` makes of the whole answer."""

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(self)
        headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
        path = self.path.replace("/live/", "/", 1) if self.path.startswith("/live/") else "/outside-the-stage"
        answer = self.server.upstream.request(self.command, path, headers=headers, content=self.body)
        status, body, whole = self.server.alter(self, answer.status_code, answer.content)
        if status:
            self.send_response(status)
            self.send_header("content-type", answer.headers.get("content-type", ""))
            self.send_header("content-length", len(body) + (not whole))
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(sinan):
    """A buffering proxy with a stage in its URL. `alter(request, status, body)` gives (status or None, body, whole)."""
    with ExitStack() as cleanup:
        server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Hop))
        server.upstream, server.seen = sinan.http, []
        server.alter = lambda request, status, body: (status, body, True)
        server.url = f"http://127.0.0.1:{server.server_port}/live"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        cleanup.callback(server.shutdown)
        yield server
