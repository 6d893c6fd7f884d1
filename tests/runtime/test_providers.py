"""Each kind of provider, through the real openai client."""

import httpx2
import pytest

from sinan_core import AgentSession, chat, chat_streamed
from sinan_core.doors.library.call import library_parts
from sinan_core.testing import Reply, call
from tests.support.kit import usage_of

PROVIDERS = {
    "compatible": ({"type": "compatible", "api_key_env": "THEIR_KEY"}, "authorization", "Bearer theirs"),
    "keyless": ({"type": "compatible"}, "authorization", "Bearer none"),
    "azure": ({"type": "azure", "api_version": "2025-04-01", "api_key_env": "THEIR_KEY"}, "api-key", "theirs"),
    "azure v1": ({"type": "azure", "api_key_env": "THEIR_KEY"}, "authorization", "Bearer theirs"),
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


@pytest.mark.parametrize(
    ("name", "address"),
    [
        ("openai.gpt-5.5", "/openai/v1/responses"),
        ("xai.grok-4.3", "/openai/v1/responses"),
        ("google.gemma-4-31b", "/openai/v1/responses"),
        ("google.gemma-3-27b-it", "/v1/chat/completions"),
        ("openai.gpt-oss-120b", "/v1/responses"),
        ("moonshotai.kimi-k2.5", "/v1/chat/completions"),
    ],
)
async def test_bedrock_is_asked_where_it_serves_the_models_family(catalog_of, name, address):
    catalog = catalog_of(
        top={"providers": {"default": {"type": "bedrock", "region": "us-west-2"}}}, desk={"model": name}
    )
    requests = []

    def note(request):
        requests.append(request)
        return httpx2.Response(401)

    library_parts(catalog)[1].new_http_client = lambda: httpx2.AsyncClient(transport=httpx2.MockTransport(note))
    await chat("Hi", "desk", catalog=catalog)

    assert [str(request.url) for request in requests] == [f"https://bedrock-mantle.us-west-2.api.aws{address}"]
    assert "/us-west-2/bedrock-mantle/aws4_request" in requests[0].headers["authorization"]
