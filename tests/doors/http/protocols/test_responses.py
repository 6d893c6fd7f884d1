"""What is the Responses protocol's own, through the stock Python client and the Agents SDK."""

import threading
from concurrent.futures import ThreadPoolExecutor

import agents
import openai
import pytest
from openai.types.responses import Response

from sinan_core.testing import HttpError, Reply, call
from tests.support import agency
from tests.support.kit import until


@pytest.fixture
def stack(make_sinan, catalog_of):
    retry = {"max_retries": 1, "backoff": {"initial_delay": 0.01}}
    return make_sinan(agency.catalog(catalog_of, desk={"model_retry": retry}))


@pytest.fixture
def responses(stack):
    with openai.OpenAI(base_url=f"{stack.url}/v1", api_key="local") as client:
        yield client.responses


def test_an_earlier_response_is_branched_from(stack, responses):
    stack.model.rule = lambda request: " ".join(request.user_texts)

    def after(previous, text, **options):
        return responses.create(model="desk", input=text, previous_response_id=previous.id, **options)

    a = responses.create(model="desk", input="a")
    b, c = after(a, "b"), after(a, "c", extra_headers={"Idempotency-Key": "once"})
    assert after(a, "c", extra_headers={"Idempotency-Key": "once"}).id == c.id
    assert [each.output_text for each in (b, c, after(b, "d"), after(c, "e"))] == ["a b", "a c", "a b d", "a c e"]
    with pytest.raises(openai.BadRequestError, match="taken"):
        after(a, "f", tools=[{"type": "function", "name": "refund"}])
    assert len(list(stack.sessions())) == 2
    assert Response.model_validate(responses.retrieve(b.id).to_dict()).output_text == "a b"


@pytest.mark.slow
def test_a_message_that_is_sent_again_while_it_runs_is_no_branch(stack, responses, effects):
    gate = threading.Event()
    stack.model.script("Hello.", Reply("", [call("charge", order="1")], gate=gate), "Charged.")
    first = responses.create(model="desk", input="hi")
    again = {"model": "desk", "input": "Charge it", "previous_response_id": first.id}
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(responses.create, **again)
        until(lambda: len(stack.model.requests) == 2)
        with responses.create(**again, stream=True) as events:
            gate.set()
            *_, last = events
    assert (last.response.id, last.response.output_text) == (sent.result().id, "Charged.")
    assert (effects, len(list(stack.sessions()))) == ([("charge", "1")], 1)


def test_what_cannot_be_done_is_an_error_that_is_not_retried(stack, responses, effects):
    for options in (
        {"tools": [{"type": "web_search"}]},
        {"tool_choice": "required"},
        {"text": {"format": {"type": "json_object"}}},
        {"input": [{"type": "function_call_output", "call_id": "call_1", "output": "paid"}]},
        {"extra_headers": {"x-stainless-retry-count": "1"}},
    ):
        with pytest.raises(openai.BadRequestError):
            responses.create(**{"model": "desk", "input": "hi", **options})
    with pytest.raises(openai.NotFoundError):
        responses.create(model="desk", input="hi", previous_response_id="resp_1")
    assert list(stack.sessions()) == []

    stack.model.script(call("charge", order="1"), HttpError(500), HttpError(500))
    with pytest.raises(openai.APIStatusError) as raised:
        responses.create(model="desk", input="hi")
    failed = responses.retrieve(raised.value.body["request_id"])
    assert (raised.value.status_code, failed.status, failed.error.code) == (424, "failed", "provider_error")
    assert effects == [("charge", "1")]


@pytest.mark.slow
def test_a_stream_can_be_resumed_after_any_event(stack, responses):
    gate = threading.Event()
    stack.model.script(call("lookup", order="1"), Reply("Wrong start", gate=gate, cut=True), call("refund", order="1"))
    live = []
    for event in responses.create(model="desk", input="hi", stream=True):
        live.append(event.to_dict())
        if event.type == "response.output_text.delta":
            gate.set()
    paused = responses.retrieve(live[0]["response"]["id"])
    assert [item.type for item in paused.output] == ["mcp_call", "mcp_approval_request"]
    assert [event["sequence_number"] for event in live] == list(range(len(live)))

    stack.model.script("Refunded.")
    approval = {"type": "mcp_approval_response", "approval_request_id": paused.output[-1].id, "approve": True}
    done, again = (responses.create(model="desk", input=[approval]) for _ in range(2))
    assert (done.output_text, done.usage.total_tokens, done.to_dict()) == ("Refunded.", 15, again.to_dict())
    assert done.output[0].approval_request_id == paused.output[-1].id
    for number in range(len(live)):
        resumed = responses.retrieve(paused.id, stream=True, starting_after=number)
        assert [event.to_dict() for event in resumed] == live[number + 1 :]


@pytest.mark.slow
def test_background_responses_are_polled_and_cancelled(stack, responses):
    stack.model.script("Done.", Reply("So far and on", stall=True, after=2))
    queued = responses.create(model="desk", input="hi", background=True)
    assert queued.status == "queued"
    until(lambda: responses.retrieve(queued.id).status == "completed")
    assert responses.cancel(queued.id).output_text == "Done."

    stalled = responses.create(model="desk", input="more", background=True, previous_response_id=queued.id)
    until(lambda: responses.retrieve(stalled.id).output_text == "So far ")
    responses.cancel(stalled.id)
    until(lambda: responses.retrieve(stalled.id).status == "cancelled")
    assert responses.retrieve(stalled.id).output_text == "So far "


@pytest.mark.parametrize("streamed", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_the_agents_sdk_uses_an_agent_as_its_model(stack, effects, streamed):
    @agents.function_tool
    def locate() -> str:
        return "Lisbon"

    stack.model.script(call("charge", order="1"), call("locate"), call("refund", order="1"), "Done.", "Again.")
    server = {"type": "mcp", "server_label": "sinan", "require_approval": "always"}
    tools = [locate, agents.HostedMCPTool(server, on_approval_request=lambda request: {"approve": True})]
    async with openai.AsyncOpenAI(base_url=f"{stack.url}/v1", api_key="local") as client:
        agent = agents.Agent("outer", tools=tools, model=agents.OpenAIResponsesModel("desk", client))

        async def run(items):
            config = agents.RunConfig(tracing_disabled=True)
            if not streamed:
                return await agents.Runner.run(agent, items, run_config=config)
            result = agents.Runner.run_streamed(agent, items, run_config=config)
            async for _ in result.stream_events():
                pass
            return result

        earlier = [{"role": "user", "content": "Elsewhere"}, {"role": "assistant", "content": "Indeed."}]
        first = await run([*earlier, {"role": "user", "content": "hi"}])
        second = await run([*first.to_input_list(), {"role": "user", "content": "more"}])

    assert (first.final_output, second.final_output) == ("Done.", "Again.")
    assert effects == [("charge", "1"), ("refund", "1")]
    last = stack.model.requests[-1]
    assert (last.user_texts, last.items[1]["role"]) == (["Elsewhere", "hi", "more"], "assistant")
    assert [result.output for result in last.all_tool_results] == ["charged 1", "Lisbon", "refunded 1"]
