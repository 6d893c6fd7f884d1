"""An agent on one stack uses the MCP server of another."""

import pytest

from sinan_core.testing import call
from tests.support.kit import TOOLS, outline, storage_down_while, take_over

EXPOSED = "tools: {lookup: {mcp: {expose: true}}, charge: {mcp: {expose: true}}, rate: {mcp: {expose: true}}}"


@pytest.fixture
def using(make_sinan, catalog_of):
    theirs = make_sinan(
        catalog_of(EXPOSED, top={"mcp_servers": {"shop": {"tools": ["lookup", "charge", "rate"]}}}, a={})
    )

    def stack(path="/mcp/shop", tools_yaml=TOOLS, poll=True, **server):
        top = {"remote_mcp_servers": {"shop": {"url": theirs.url + path, **server}}}
        desk = {"remote_mcp_servers": ["shop"], "guardrails": ["no_order_zero"]}
        return make_sinan(catalog_of(tools_yaml, top=top, desk=desk, other={"tools": ["charge"]}), poll=poll)

    return stack


def test_remote_tools_are_guarded_approved_and_run_once(using, effects):
    stack = using(tools=["lookup", "charge"], needs_approval=["charge"])
    stack.model.script([call("lookup", order="1"), call("lookup", order="0")], call("charge", order="1"), "done")

    paused = stack.run("desk", "hi", session_id="s")
    assert ([approval.tool for approval in paused.approvals], effects) == (["charge"], [("lookup", "1")])
    assert stack.approve(paused.run_id).response == "done"

    assert (stack.model.requests[0].tool_names, effects) == (["lookup", "charge"], [("lookup", "1"), ("charge", "1")])
    results = [line for line in outline(stack.history("s")) if line.startswith("result")]
    assert [word in line for word, line in zip(["shipped", "off limits", "charged 1"], results, strict=True)] == [
        True
    ] * 3


def test_a_server_that_cannot_be_reached_is_named(using):
    run = using("/mcp/gone").run("desk", "hi")

    assert (run.error_kind, run.error) == ("provider_error", "The MCP server shop could not be reached.")


def test_nothing_runs_if_a_tool_that_is_to_be_approved_is_misspelt(using, effects):
    stack = using(needs_approval=["Charge"])
    stack.model.script(call("charge", order="1"), "done")

    run = stack.run("desk", "hi")

    assert (run.status, "Charge" in run.error, effects) == ("failed", True, [])


def test_a_remote_tool_does_not_get_the_policy_of_a_local_one_of_its_name(using, effects):
    stack = using(tools_yaml="tools: {charge: {idempotent: true}}", poll=False)
    stack.model.script(call("charge", order="1"), "done")

    with stack.emulator.intercept(storage_down_while(lambda: effects)):
        stack.send({"agent": "desk", "message": "hi", "run_id": "r", "caller": "local"})
        stack.stack.poller.poll()
    run = take_over(stack, "r")

    assert ([outcome["tool"] for outcome in run.unknown_outcomes], effects) == (["charge"], [("charge", "1")])
