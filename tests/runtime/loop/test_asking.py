"""Fallbacks."""

import subprocess
import sys

import pytest
from agents import ModelSettings
from agents.testing import ScriptedModel, assistant_message

from sinan_core import AgentDefinition, Fallback, register_agent
from sinan_core.catalog import isolated_registries
from sinan_core.runtime.host_memory import DOWN_SECONDS
from sinan_core.testing import HttpError, Reply, call
from tests.support.kit import outline, text_from, usage_of
from tests.support.odd_host import OddHost, Talk, error

BACKUP = {"provider": "backup", "model": "small"}


@pytest.fixture
def backed(make_sinan, catalog_of, model):
    """Both providers are the scripted model, which tells them apart by API and name."""

    def make(top=None, poll=False, **agent):
        providers = {"backup": {"type": "compatible", "api": "chat_completions", "base_url": model.url}}
        desk = {"tools": ["charge"], "fallbacks": [BACKUP], **agent}
        return make_sinan(catalog_of(top={"providers": providers, **(top or {})}, desk=desk), poll=poll)

    return make


def asked(stack):
    return [request.model for request in stack.model.requests]


@pytest.mark.parametrize(
    "failure", [HttpError(503), HttpError(429), HttpError(429, "insufficient_quota"), HttpError(402), Reply(cut=True)]
)
def test_the_next_model_takes_over_in_the_middle_of_a_run_on_the_other_api(backed, effects, failure):
    stack = backed()
    stack.model.script(Reply(reasoning=["Hm."], calls=[call("charge", order="1")]), failure, "Charged.")

    run = stack.run("desk", "hi")

    assert (run.response, run.model, run.provider, effects) == ("Charged.", "small", "backup", [("charge", "1")])
    assert (stack.model.requests[2].api, stack.model.requests[2].tool_results[0].output) == (
        "chat_completions",
        "charged 1",
    )


async def test_a_model_that_is_too_slow_is_left(catalog_of, model):
    model.script(Reply(stall=True), "done")

    run = await Talk(catalog_of(desk={"fallbacks": ["small"], "model_timeout": 1}))()

    assert (run["response"], run["model"]) == ("done", "small")


@pytest.mark.parametrize("failure", [HttpError(400), HttpError(401), Reply(refusal="No.")])
def test_a_fallback_does_not_hide_a_mistake_or_a_refusal(backed, failure):
    stack = backed()
    stack.model.script(failure)

    assert (stack.run("desk", "hi").status, asked(stack)) == ("failed", ["m"])


def test_a_model_that_is_down_is_tried_last_for_a_while(backed):
    stack = backed()
    stack.model.script(HttpError(500), "1", "2", HttpError(401), "3", HttpError(500), "4", "5")

    answers = [stack.run("desk", "hi").model for _ in range(4)]
    stack.clock.skip(DOWN_SECONDS)

    assert [*answers, stack.run("desk", "hi").model] == ["small", "small", "m", "small", "m"]
    assert asked(stack) == ["m", "small", "small", "small", "m", "m", "small", "m"]


def test_when_all_fail_the_failure_that_may_pass_is_reported(backed):
    stack = backed(fallbacks=["unknown", BACKUP])
    stack.model.script(HttpError(402), HttpError(404, "model_not_found"), HttpError(429))

    assert (stack.run("desk", "hi").error_kind, asked(stack)) == ("rate_limited", ["m", "unknown", "small"])


def test_a_run_is_priced_by_the_model_that_answered(backed):
    cheap, dear = {"input": 0, "output": 0}, {"input": 1e6, "output": 0}
    top = {"limits": {"dollars_per_caller_per_day": 5}, "prices": {"m": cheap, "small": cheap, "backup/small": dear}}
    stack = backed(top)
    stack.model.script("free", HttpError(500), "ten dollars")

    runs = [stack.run("desk", "hi") for _ in range(3)]

    assert ([run.error_kind for run in runs], runs[1].usage) == ([None, None, "budget_exceeded"], usage_of(1))


def test_a_fallback_gets_no_header_of_the_first_host_and_may_refuse_tuning(backed):
    settings = {"temperature": 0, "top_p": 0.5, "extra_headers": {"x-key": "first"}, "extra_body": {"own": 1}}
    stack = backed(model_settings=settings, fallbacks=[BACKUP | {"model_settings": {"top_p": 1}}])
    stack.model.script(HttpError(500), HttpError(400, message="Unsupported parameter: 'temperature'"), "done")

    assert stack.run("desk", "hi").response == "done"
    first, _, last = stack.model.requests
    assert (first.headers["x-key"], "x-key" in last.headers) == ("first", False)
    assert {key: last.body.get(key) for key in ("temperature", "top_p", "own")} == {
        "temperature": None,
        "top_p": 1,
        "own": None,
    }


async def test_what_a_broken_fallback_refused_is_not_kept_from_the_next_model(catalog_of, model):
    with OddHost() as broken:
        broken.refuse = lambda body: error(400, "No.")
        top = {"providers": {"broken": {"type": "compatible", "base_url": broken.url}}}
        talk = Talk(catalog_of(top=top, desk={"tools": ["charge"], "fallbacks": [{"provider": "broken"}, "small"]}))
        model.script(call("charge", order="1"), "done", HttpError(500), "again")

        assert [(await talk())["response"] for _ in range(2)] == ["done", "again"]
    assert (len(broken.bodies), model.requests[-1].all_tool_results[0].output) == (2, "charged 1")


async def test_models_and_fallbacks_may_be_objects_that_cannot_stream(model):
    class Whole(ScriptedModel):
        def stream_response(self, *args, **kwargs):
            raise NotImplementedError

    with isolated_registries():
        fallback = Fallback("small", model_settings=ModelSettings(temperature=1))
        own = Whole([ConnectionError(), [assistant_message("mine")]])
        register_agent(AgentDefinition("desk", model=own, fallbacks=[fallback]))
        model.script("theirs", HttpError(500))
        talk = Talk(None)

        runs = [await talk(stream=True) for _ in range(2)]

    assert [(run["response"], run["model"]) for run in runs] == [("theirs", "small"), ("mine", "Whole")]


_FIRST_PROVIDER = """
from sinan_core.local.model import ModelServer
from sinan_core.local.model.replies import Reply, call

server = ModelServer()
server.script(call("charge", order="1"), Reply("Half of an answer", stall=True, after=2))
server.serve_until_signal()
"""


def test_a_provider_that_is_killed_mid_stream_leaves_one_clean_answer(make_sinan, catalog_of, model, effects):
    with subprocess.Popen([sys.executable, "-c", _FIRST_PROVIDER], stdout=subprocess.PIPE, text=True) as first:
        try:
            providers = {"backup": {"type": "compatible", "api": "chat_completions", "base_url": model.url}}
            catalog = catalog_of(top={"providers": providers}, desk={"tools": ["charge"], "fallbacks": [BACKUP]})
            stack, events = make_sinan(catalog, openai_base_url=first.stdout.readline().strip()), []
            model.script("The whole answer.")
            for event in stack.stream("desk", "hi", session_id="s"):
                events.append((None, event.name, event.data))
                if event.data.get("delta") == "of ":
                    first.kill()
        finally:
            first.kill()

    assert ("restart" in [name for _, name, _ in events], text_from(events)) == (True, "The whole answer.")
    assert (effects, events[-1][2]["model"]) == ([("charge", "1")], "small")
    assert outline(stack.history("s")) == [
        "user: hi",
        "call: charge",
        "result: charged 1",
        "assistant: The whole answer.",
    ]
