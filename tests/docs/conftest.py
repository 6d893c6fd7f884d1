import socket

import pytest
from agents.models import openai_provider
from openai import DefaultAsyncHttpx2Client

from sinan_core.catalog import isolated_registries
from sinan_core.hosting.tracing import export_traces


@pytest.fixture(autouse=True)
def _a_new_program(monkeypatch, tmp_path):
    """Empty registries, an empty working folder, no trace export, and no host but this one."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        if host not in (None, "127.0.0.1", b"127.0.0.1", "localhost", b"localhost"):
            pytest.fail(f"The example tried to reach {host!r}.")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.chdir(tmp_path)
    export_traces("off")
    with isolated_registries():
        yield


@pytest.fixture
def sdk_connections(monkeypatch):
    """The HTTP client behind a bare `Runner.run`. The SDK's own would outlive the test's event loop."""
    client = DefaultAsyncHttpx2Client(trust_env=False)
    monkeypatch.setattr(openai_provider, "_http_client", client)
    return client
