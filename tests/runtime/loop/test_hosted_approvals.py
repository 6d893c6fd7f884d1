"""Hosted MCP calls, which the provider makes when it is sent their approval."""

import pytest
from agents import Agent, HostedMCPTool

from sinan_core import register_agent
from sinan_core.runtime.journal.history import UNKNOWN_OUTCOME
from tests.support.existing_app import WIKI, approval_request
from tests.support.kit import SDK_AGENTS
from tests.support.odd_host import HANG_UP, OddHost, Sent, error
from tests.support.raw_model import response


@pytest.fixture
def host():
    with OddHost() as server:
        server.odd = [Sent(response(approval_request("1")))]
        yield server


@pytest.fixture
def app(make_sinan, catalog_of, host):
    def make(callback=None, **policy):
        register_agent(Agent("app", tools=[HostedMCPTool(WIKI, callback)]))
        return make_sinan(catalog_of(python=SDK_AGENTS, app=policy), openai_base_url=host.url)

    return make


def verdicts(host):
    return [[item for item in body["input"] if item.get("type") == "mcp_approval_response"] for body in host.bodies]


def test_it_pauses_and_resumes_and_leaves_no_approval_in_history(app, host):
    stack = app()

    paused = stack.run("app", "hi", session_id="s")
    run = stack.approve(paused.run_id)
    stack.run("app", "again", session_id="s")

    assert [(each.tool, each.server, each.arguments) for each in paused.approvals] == [
        ("erase", "wiki", {"order": "1"})
    ]
    assert (run.response, run.tools_called, run.unknown_outcomes) == ("fine", ["erase"], [])
    assert [[each["approve"] for each in sent] for sent in verdicts(host)] == [[], [True], []]


def test_a_tool_guardrail_comes_before_the_callback(app, host):
    host.odd = [Sent(response(approval_request("0")))]

    run = app(lambda request: {"approve": True}, guardrails=["no_order_zero"]).run("app", "hi")

    assert (run.tools_called, verdicts(host)[1][0]["reason"]) == ([], "Order 0 is off limits.")


@pytest.mark.parametrize(
    ("failure", "may_have_run"), [(HANG_UP, True), (error(504, "Gone"), True), (error(429, "Later"), False)]
)
def test_an_approval_is_sent_again_only_if_the_call_cannot_have_been_made(app, host, failure, may_have_run):
    host.odd.append(failure)

    run = app(lambda request: {"approve": True}, fallbacks=["spare"]).run("app", "hi")

    [first], [second] = verdicts(host)[1:]
    assert (run.response, len(run.unknown_outcomes), first["approve"]) == ("fine", may_have_run, True)
    assert (second["approve"], second.get("reason")) == ((False, UNKNOWN_OUTCOME) if may_have_run else (True, None))


def test_a_run_that_fails_after_the_approval_reports_the_call_as_unknown(app, host):
    host.odd.append(HANG_UP)
    stack = app(lambda request: {"approve": True})

    run = stack.run("app", "hi", session_id="s")

    assert (run.status, [each["tool"] for each in run.unknown_outcomes]) == ("failed", ["erase"])
    assert "unknown" in stack.history("s")[-1]["content"]
