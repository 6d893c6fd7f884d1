"""One model server, one client and one event loop for the whole suite, since each takes longer to make than a case."""

import asyncio

import pytest
from agents.models import _openai_shared as sdk_defaults
from agents.tracing import get_trace_provider
from openai import AsyncOpenAI

from tests.parity import runners
from tests.parity.provider import Provider


@pytest.fixture(scope="package")
def provider():
    with Provider() as server:
        yield server


@pytest.fixture(scope="package")
def loop_and_client(provider):
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as loop:
        client = AsyncOpenAI(base_url=provider.url, api_key="scripted")
        yield loop, client
        loop.run(client.close())


@pytest.fixture
def run(provider, loop_and_client, monkeypatch):
    """`run(feature, api, runner)` gives the case and its outcome. The SDK's global settings are put back afterwards."""
    loop, client = loop_and_client
    monkeypatch.setattr(sdk_defaults, "_default_openai_client", client)
    monkeypatch.setattr(get_trace_provider(), "_manual_disabled", True)
    monkeypatch.setattr(get_trace_provider(), "_disabled", True)

    def run_on(feature, api, runner):
        monkeypatch.setattr(sdk_defaults, "_use_responses_by_default", api == "responses")
        return loop.run(runners.run(feature, runner, provider, client))

    return run_on
