"""Shared AWS clients, with timeouts that suit a function billed by the millisecond."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

import botocore.session
from botocore.awsrequest import AWSResponse
from botocore.config import Config

SERVICES = ("dynamodb", "sqs", "events", "secretsmanager")
"""Those that a function primes at its start. S3's client is made when a file first needs it."""

_CONFIG = Config(
    connect_timeout=2,
    read_timeout=5,
    retries={"mode": "standard", "total_max_attempts": 2},
    max_pool_connections=32,
    parameter_validation=False,
    tcp_keepalive=True,
)
_lock = threading.Lock()  # botocore's clients are thread-safe; making them is not
_clients: dict[tuple[str, str | None], Any] = {}
_session = cache(botocore.session.get_session)


def client(service: str, endpoint: str | None = None) -> Any:
    with _lock:
        if (service, endpoint) not in _clients:
            config = _CONFIG.merge(_for_s3(endpoint)) if service == "s3" else _CONFIG
            _clients[service, endpoint] = _session().create_client(service, endpoint_url=endpoint, config=config)
        return _clients[service, endpoint]


def _for_s3(endpoint: str | None) -> Config:
    """Left alone, botocore presigns with SigV2, for a global address that redirects where a browser will not follow."""
    addressing = {"addressing_style": "path" if endpoint else "virtual"}
    return Config(signature_version="s3v4", read_timeout=20, s3=addressing)


@contextmanager
def canned(endpoint: str | None) -> Iterator[None]:
    """Answer every call of the shared clients with an empty success, just before it would be sent."""

    def answer(request: Any, **_: Any) -> AWSResponse:
        body = SimpleNamespace(stream=lambda: [b'{"Items": [], "SecretString": "none"}'])
        return AWSResponse(request.url, 200, {}, body)

    with ExitStack() as hooks:
        for service in SERVICES:
            events = client(service, endpoint).meta.events
            events.register("before-send", answer)
            hooks.callback(events.unregister, "before-send", answer)
        yield


def reset() -> None:
    """Forget clients and credentials, neither of which survives a SnapStart restore."""
    with _lock:
        _clients.clear()
        _session.cache_clear()
