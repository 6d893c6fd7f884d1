"""Each kind of provider, through the real openai client."""

import pytest

from sinan_core import AgentSession, chat, chat_streamed
from sinan_core.testing import Reply, call
from tests.support.kit import usage_of

PROVIDERS = {
    "compatible": ({"type": "compatible", "api_key_env": "THEIR_KEY"}, "authorization", "Bearer theirs"),
    "keyless": ({"type": "compatible"}, "authorization", "Bearer none"),
    "azure": ({"type": "azure", "api_version": "2025-04-01", "api_key_env": "THEIR_KEY"}, "api-key", "theirs"),
    "bedrock": ({"type": "bedrock", "region": "us-west-2"}, "authorization", "AWS4-HMAC-SHA256 Credential=local/"),
    "bedrock key": (
        {"type": "bedrock", "region": "us-west-2", "api_key_env": "THEIR_KEY"},
        "authorization",
        "Bearer theirs",
    ),
}


@pytest.fixture
def hosted(catalog_of, model, monkeypatch):
    monkeypatch.setenv("THEIR_KEY", "theirs")

    def catalog(provider, **others):
        top = {"providers": {"other": {"base_url": model.url, **provider}}}
        return catalog_of(top=top, desk={"provider": "other", "model": "org/m-4.10", "tools": ["lookup"]}, **others)

    return catalog


@pytest.mark.parametrize("api", ["responses", "chat_completions"])
@pytest.mark.parametrize("kind", PROVIDERS)
async def test_a_provider_gets_its_own_key_and_reports_real_counts(hosted, model, kind, api):
    provider, header, credential = PROVIDERS[kind]
    catalog, session = hosted({**provider, "api": api}), AgentSession("s")
    model.script(call("lookup", order="1"), "Shipped.", "Yes.")

    events = [event async for event in chat_streamed("Where?", "desk", session, catalog=catalog)]
    again = await chat("Sure?", "desk", session, catalog=catalog)

    assert (events[-1]["data"]["response"], events[-1]["data"]["usage"]) == ("Shipped.", usage_of(2))
    assert (again["usage"], model.requests[-1].user_texts) == (usage_of(1), ["Where?", "Sure?"])
    for request in model.requests:
        assert (request.api, request.model, request.headers[header].startswith(credential)) == (api, "org/m-4.10", True)
        assert "scripted" not in str(request.headers)
        assert request.tools["lookup"]["parameters"]["required"] == ["order"]
        assert "prompt_cache_key" not in request.body


async def test_a_session_moves_between_the_two_apis(hosted, model):
    catalog, session = hosted({"type": "compatible", "api": "chat_completions"}, front={}), AgentSession("s")
    model.script(call("lookup", order="1"), "one", Reply("two", reasoning=["Hm."]), "three")

    runs = [await chat(f"to {agent}", agent, session, catalog=catalog) for agent in ("desk", "front", "desk")]

    assert [run["response"] for run in runs] == ["one", "two", "three"]
    assert not any(word in str(model.requests[2].body) for word in ("provider_data", "__fake_id__"))
    assert len(model.requests[3].all_tool_results) == 1


async def test_a_chat_completions_stream_that_is_cut_off_is_no_answer(hosted, model):
    model.script(Reply("Half an answer", cut=True))
    catalog, session = hosted({"type": "compatible", "api": "chat_completions"}), AgentSession("s")

    events = [event async for event in chat_streamed("Hi", "desk", session, catalog=catalog)]

    assert (events[-1]["data"]["error_kind"], await session.get_items()) == ("provider_error", [])
