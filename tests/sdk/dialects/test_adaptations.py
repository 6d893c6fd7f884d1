"""Hosts that refuse what OpenAI takes. None of these tests gives the catalog a setting for its host."""

import json
import re
from itertools import pairwise

import httpx2
import pytest
from agents import Agent, OpenAIResponsesModel
from openai import AsyncOpenAI

from sinan_core import chat
from sinan_core.testing import Reply, ToolCall, call
from tests.support.odd_host import Sent, error

BOTH = pytest.mark.parametrize("api", ["responses", "chat_completions"])


def calls(body):
    return [each for message in body["messages"] for each in message.get("tool_calls", ())]


def answers(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def roles(body):
    return [
        each.get("role") or each["type"].replace("function_call_output", "tool")
        for each in body.get("messages") or body["input"]
    ]


RULES = {
    "stream options": (
        lambda body: "stream_options" in body,
        Sent({"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]}, 422),
    ),
    "max_tokens": (
        lambda body: "max_completion_tokens" not in body,
        error(400, "Unsupported parameter: 'max_tokens' is not supported with this model."),
    ),
    "strict tools": (
        lambda body: "strict" in body["tools"][0]["function"],
        error(422, "Tools with mixed values for 'strict' are not allowed."),
    ),
    "call ids": (
        lambda body: not all(re.fullmatch("[a-zA-Z0-9]{9}", each["id"]) for each in calls(body)),
        error(400, "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9"),
    ),
    "signatures": (
        lambda body: not all("extra_content" in each for each in calls(body)),
        Sent([{"error": {"message": "Function call is missing a thought_signature"}}], 400),
    ),
    "reasoning wanted": (
        lambda body: not all(each.get("reasoning_content") for each in answers(body)),
        error(400, "thinking is enabled but reasoning_content is missing in assistant tool call message"),
    ),
    "content wanted": (
        lambda body: any(each["content"] is None for each in answers(body)),
        error(400, "invalid message content type: <nil>"),
    ),
}


@pytest.mark.parametrize(("breaks", "refusal"), RULES.values(), ids=RULES)
async def test_a_host_refuses_once_and_the_process_remembers(talk_to, host, effects, breaks, refusal):
    talk = talk_to(model_settings={"max_tokens": 99})
    host.refuse = lambda body: refusal if breaks(body) else None
    host.script(*[call("charge", order="1"), "done"] * 2)

    runs = [await talk(stream=True), await talk(stream=True)]

    assert ([run["response"] for run in runs], len(effects), len(host.bodies), host.problems) == (
        ["done"] * 2,
        2,
        5,
        [],
    )


async def test_several_parameters_go_at_once_and_store_only_if_it_is_named(talk_to, host):
    talk = talk_to("responses", model="gpt-5", tools=[])
    host.odd = [error(400, 'Unknown name "include". `tools` must not be an empty array.')]
    await talk()
    assert (host.bodies[-1].keys() & {"include", "tools", "store"}, len(host.bodies)) == ({"store"}, 2)

    host.odd = [error(400, "Unknown parameter: 'store'.")]
    assert ((await talk())["response"], "store" in host.bodies[-1]) == ("fine", False)


async def test_a_setting_of_the_users_own_is_not_dropped(talk_to, host):
    host.odd = [error(400, "Unsupported parameter: 'temperature'")]

    assert (await talk_to(model_settings={"temperature": 0})())["error_kind"] == "provider_rejected"


async def test_a_schema_that_the_host_cannot_enforce_is_given_in_words(talk_to, host):
    host.refuse = lambda body: (
        error(400, "This response_format type is unavailable") if "response_format" in body else None
    )
    host.script({"response": {"title": "Leak", "priority": 1}})

    run = await talk_to(output="Ticket", instructions="Sort.")()

    assert (run["response"].title, bool(re.match("(?s)Sort.*priority", host.requests[-1].instructions))) == (
        "Leak",
        True,
    )


@BOTH
async def test_arguments_that_were_cut_short_do_not_break_the_session(talk_to, host, effects, api):
    def refuse(body):
        texts = [each["function"] for each in calls(body)] if "messages" in body else body["input"]
        try:
            [json.loads(each["arguments"]) for each in texts if "arguments" in each]
        except ValueError:
            return error(500, "Internal error")

    talk, host.refuse = talk_to(api), refuse
    host.script(ToolCall("charge", '{"order": "a'), "Sorry.")

    assert ([(await talk())["response"] for _ in range(2)], effects) == (["Sorry.", "fine"], [])


@BOTH
@pytest.mark.parametrize("refusal", [error(400, "No."), error(500, "Jinja Exception: roles must alternate")])
async def test_advice_and_failed_turns_where_the_user_may_not_follow_a_tool_or_themselves(talk_to, host, api, refusal):
    talk = talk_to(api, max_turns=2, turn_budget={})
    host.refuse = lambda body: refusal if {("tool", "user"), ("user", "user")} & set(pairwise(roles(body))) else None
    host.script(call("crash", polite=True), Reply(calls=[call("lookup", order="1")]))

    assert [(await talk())["error_kind"], (await talk("And now?"))["response"]] == ["max_turns", "fine"]
    assert ("Name an order." in str(host.requests[1].body), "shipped" in str(host.bodies[-1])) == (True, True)


async def test_a_host_without_the_responses_api_is_asked_by_the_other(talk_to, host):
    talk, host.refuse = talk_to(None), lambda body: Sent("404 page not found", 404) if "input" in body else None

    assert [(await talk())["response"] for _ in range(2)] == ["fine"] * 2
    assert host.paths == ["/v1/responses", "/v1/chat/completions", "/v1/chat/completions"]
    assert (await talk_to("responses")())["error_kind"] == "provider_rejected"


async def test_a_plain_answer_in_history_is_typed_for_a_host_that_needs_that(talk_to, host):
    talk = talk_to("responses")
    await talk.session.add_items([{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Hello."}])
    host.refuse = lambda body: None if "type" in body["input"][1] else error(400, "Cannot determine type of 'item'")

    assert ((await talk())["response"], "Hello." in str(host.bodies[-1])) == ("fine", True)


async def test_no_error_makes_openai_keep_a_copy(catalog_of):
    bodies = []

    def refuse(request):
        bodies.append(json.loads(request.content))
        return httpx2.Response(400, json={"error": {"message": "Could not fetch /Unknown parameter: 'store'"}})

    async with httpx2.AsyncClient(transport=httpx2.MockTransport(refuse)) as http:
        client = AsyncOpenAI(api_key="none", base_url="https://api.openai.com/v1", http_client=http)
        await chat("hi", agent=Agent("desk", model=OpenAIResponsesModel("m", client)))

    assert [body["store"] for body in bodies] == [False]
