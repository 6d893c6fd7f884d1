"""An agent on one stack uses the MCP server of another."""

import pytest

from sinan_core.testing import call
from tests.support.kit import outline

EXPOSED = "tools: {lookup: {mcp: {expose: true}}, charge: {mcp: {expose: true}}, rate: {mcp: {expose: true}}}"


@pytest.fixture
def using(make_sinan, catalog_of):
    theirs = make_sinan(
        catalog_of(EXPOSED, top={"mcp_servers": {"shop": {"tools": ["lookup", "charge", "rate"]}}}, a={})
    )

    def stack(path="/mcp/shop", **server):
        top = {"remote_mcp_servers": {"shop": {"url": theirs.url + path, **server}}}
        return make_sinan(catalog_of(top=top, desk={"remote_mcp_servers": ["shop"], "guardrails": ["no_order_zero"]}))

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
