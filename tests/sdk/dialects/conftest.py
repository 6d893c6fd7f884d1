import pytest

from tests.support.odd_host import OddHost, Talk


@pytest.fixture
def host():
    with OddHost() as server:
        yield server


@pytest.fixture
def talk_to(host, catalog_of):
    def make(api="chat_completions", **agent):
        provider = {"type": "compatible", "base_url": host.url, **({"api": api} if api else {})}
        agent = {"tools": ["lookup", "charge", "crash"], **agent}
        return Talk(catalog_of(top={"providers": {"default": provider}}, desk=agent))

    return make
