"""A small keep-alive HTTP server in a thread, under the AWS emulator and the scripted model."""

import signal
import socket
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

HOST = "127.0.0.1"


class Exchange(BaseHTTPRequestHandler):
    """One connection, and the request that is being answered on it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "_Listener"
    body: bytes

    def do_POST(self) -> None:
        self.body = self.rfile.read(length := int(self.headers.get("content-length", 0)))
        if len(self.body) < length:
            raise ConnectionAbortedError
        if self.server.owner.serves_pages(self):
            self.server.owner.handle(self)
        elif self.command != "POST":
            self.answer(501, b'{"message": "This server takes only POST."}')
        elif "origin" in self.headers:
            self.answer(403, b'{"message": "Web pages may not call this server."}')
        else:
            self.server.owner.handle(self)

    do_GET = do_HEAD = do_PUT = do_DELETE = do_OPTIONS = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def answer(self, status: int, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        """Send a whole response in one write."""
        fields = {"content-type": "application/json", "content-length": str(len(body)), **(headers or {})}
        self.wfile.write(_head(status, fields) + (b"" if self.command == "HEAD" else body))

    def begin_stream(self) -> None:
        self.wfile.write(_head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"}))

    def send_chunk(self, data: bytes) -> None:
        """Send the next part of a stream. An empty part ends it."""
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def client_left(self) -> bool:
        self.connection.setblocking(False)
        try:
            return not self.connection.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False
        except OSError:
            return True
        finally:
            self.connection.setblocking(True)


def _head(status: int, fields: Mapping[str, str]) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} \r\n{lines}\r\n".encode("latin-1")


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, port: int, owner: "LoopbackServer") -> None:
        self.owner = owner
        self.connections: set[socket.socket] = set()
        super().__init__((HOST, port), Exchange)

    def server_bind(self) -> None:
        # The base class also looks up the host's name, which can wait on DNS.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class LoopbackServer:
    """Serves `handle` on 127.0.0.1 from `start()` to `stop()`, or as a context manager. Port 0 takes a free port."""

    def __init__(self, port: int = 0) -> None:
        self.port = port
        self._stopping = False

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def handle(self, exchange: Exchange) -> None:
        raise NotImplementedError

    def serves_pages(self, exchange: Exchange) -> bool:
        """Whether `handle` takes this request with any method, and itself decides which web pages may send it."""
        return False

    def start(self) -> Self:
        self._listener = _Listener(self.port, self)
        self.port = self._listener.socket.getsockname()[1]
        self._stopping = False
        self._thread = threading.Thread(target=self._accept, name=type(self).__name__, daemon=True)
        self._thread.start()
        return self

    def stop(self) -> None:
        if self._stopping:
            return
        self._stopping = True
        with suppress(ConnectionError):
            socket.create_connection((HOST, self.port)).close()  # Wakes the accepting thread.
        self._thread.join()
        self._listener.server_close()
        for connection in self._listener.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def serve_until_signal(self) -> None:
        """Be the process's one job: print the URL, then serve until SIGINT or SIGTERM."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt), self:
            print(self.url, flush=True)
            self._thread.join()

    def _accept(self) -> None:
        while not self._stopping:
            self._listener.handle_request()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exc_info: object) -> None:
        self.stop()
