"""A plain SDK app with an approval inside `as_tool()`, an MCP server and a hosted MCP tool."""

import json
from collections import Counter

from agents import Agent, HostedMCPTool, ModelSettings, function_tool
from agents.mcp import MCPServerStreamableHttp

import sinan_core as sinan
from sinan_core import ModelRetryConfig
from sinan_core.local.model.request import ModelRequest
from tests.support.kit import effect
from tests.support.raw_model import RawModel, message, response

WIKI = {"type": "mcp", "server_label": "wiki", "server_url": "https://example.com/mcp", "require_approval": "always"}


def approval_request(order):
    arguments = json.dumps({"order": order})
    return {
        "type": "mcp_approval_request",
        "id": "mcpr_1",
        "name": "erase",
        "server_label": "wiki",
        "arguments": arguments,
    }


def register(url):
    @function_tool(needs_approval=True)
    async def repay(order: str) -> str:
        effect("repay", order)
        return "refunded"

    retry = ModelRetryConfig(backoff={"initial_delay": 0}).build()  # or a lost reply would end the sub-agent
    expert = Agent("expert", model="inner", tools=[repay], model_settings=ModelSettings(retry=retry)).as_tool(
        "expert", "Refunds"
    )
    server = MCPServerStreamableHttp({"url": url})
    sinan.register_agent(Agent("app", tools=[expert, HostedMCPTool(WIKI)], mcp_servers=[server]))


class Provider(RawModel):
    """As a real one does, it makes the hosted call whenever it finds an approval without that call."""

    def handle(self, exchange):
        request = ModelRequest("responses", json.loads(exchange.body))
        self.answer(exchange, request.body, response(*self._output(request)))

    def _output(self, request):
        order, kinds = request.user_text, Counter(item.get("type") for item in request.items)

        def calling(name, **arguments):
            return {"type": "function_call", "call_id": name, "name": name, "arguments": json.dumps(arguments)}

        if request.model == "inner":
            return [message("refunded") if request.tool_results else calling("repay", order=order)]
        if not request.tool_results:
            return [calling("note", order=order), calling("expert", input=order)]
        if not kinds["mcp_approval_request"]:
            return [approval_request(order)]
        if any(item.get("approve") for item in request.items) and not kinds["mcp_call"]:
            effect("erase", order)
            made = {**approval_request(order), "type": "mcp_call", "id": "mcp_1", "approval_request_id": "mcpr_1"}
            return [made, message("Closed.")]
        return [message("Closed.")]


def check(http, run_id, order, effects):
    """What must hold however the run got to its end."""
    view = http.get(f"/v1/runs/{run_id}").json()
    assert (view["status"], view["response"]) == ("completed", "Closed.")
    counts = Counter(name for *_, name, subject in effects if subject == order)
    unknown = {outcome["tool"] for outcome in view.get("unknown_outcomes", ())}
    assert all(counts[name] == 1 or (counts[name] == 0 and name in unknown) for name in ("note", "repay", "erase")), (
        counts
    )

    assert "mcp_approval" not in http.get(f"/v1/sessions/{view['session_id']}").text
