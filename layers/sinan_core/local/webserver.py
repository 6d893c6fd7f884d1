"""uvicorn in a thread, serving an app that can be replaced while requests are running."""

import asyncio
import errno
import socket
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.lifespan.on import LifespanOn

from sinan_core.local.loopback import HOST

T = TypeVar("T")


def _config(app: ASGIApp, **options: Any) -> uvicorn.Config:
    return uvicorn.Config(app, interface="asgi3", log_config=None, access_log=False, proxy_headers=False, **options)


class Versions:
    """Sends each request to the newest app. An older one is shut down when its last request ends."""

    def __init__(self) -> None:
        self._current: LifespanOn | None = None
        self._requests: dict[LifespanOn, int] = {}

    async def deploy(self, app: ASGIApp) -> None:
        version = LifespanOn(_config(app, lifespan="on", ws="none"))
        await version.startup()
        if version.should_exit:
            raise RuntimeError("The app failed to start. The log has the cause.")
        self._requests[version] = 0
        self._current = version
        await self._retire()

    async def close(self) -> None:
        self._current = None
        await self._retire()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (version := self._current) is None:
            raise RuntimeError("No app is deployed.")
        self._requests[version] += 1
        try:
            await version.config.loaded_app({**scope, "state": dict(version.state)}, receive, send)
        except asyncio.CancelledError:
            pass  # The server is stopping and has closed the connection. uvicorn would log this as the app's fault.
        finally:
            self._requests[version] -= 1
            await self._retire()

    async def _retire(self) -> None:
        idle = [version for version, count in self._requests.items() if not count and version is not self._current]
        for version in idle:
            del self._requests[version]
        for version in idle:
            await version.shutdown()


class _Server(uvicorn.Server):
    """Starts and stops on request, without the base class's ticks of 0.1 s."""

    async def open(self, listener: socket.socket) -> None:
        self.config.load()
        self.lifespan = self.config.lifespan_class(self.config)
        await self.startup([listener])

    async def close(self, grace: float) -> None:
        for server in self.servers:
            server.close()
        if running := set(self.server_state.tasks):
            await asyncio.wait(running, timeout=grace)
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await _cancel(set(self.server_state.tasks))


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=2)


class WebServer:
    """Holds the port from construction. `versions` is for the front app to pass requests on to."""

    def __init__(self, port: int) -> None:
        try:
            self._listener = socket.create_server((HOST, port), backlog=512)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise OSError(f"Port {port} is in use. Choose another with --port.") from error
            raise
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{HOST}:{self._listener.getsockname()[1]}"
        self.versions = Versions()
        self._server: _Server | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="sinan-api", daemon=True)
        self._thread.start()

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the server's event loop and wait for its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def serve(self, front: ASGIApp) -> None:
        self._server = _Server(_config(front, http="httptools", lifespan="off", ws="none", timeout_keep_alive=75))
        self.call(self._server.open(self._listener))

    def stop(self, grace: float) -> None:
        """Give running requests `grace` seconds, then cut them off."""
        self.call(self._close(grace))
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._listener.close()

    async def _close(self, grace: float) -> None:
        if self._server is not None:
            await self._server.close(grace)
        await self.versions.close()
        await _cancel(asyncio.all_tasks() - {asyncio.current_task()})
        await self._loop.shutdown_asyncgens()
