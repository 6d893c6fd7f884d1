"""MCP servers that the program connects and gives to an agent."""

import httpx2
from agents import Agent
from agents.mcp import MCPServerStreamableHttp, create_static_tool_filter

from sinan_core.local.model.replies import call
from tests.parity.case import Case, feature
from tests.parity.parts import look_up
from tests.support.remote_server import RemoteServer

SEARCH = call("search", text="tea")
_SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
_TOOLS = [{"name": name, "description": f"{name} notes", "inputSchema": _SCHEMA} for name in ("search", "erase")]


class Notes(RemoteServer):
    """`search` works, and `erase` is refused with a protocol error."""

    def __init__(self, app):
        super().__init__("notes")
        self.app = app

    def tools(self):
        return _TOOLS

    def call(self, params):
        self.app.saw("mcp", params["name"], params["arguments"])
        if params["name"] == "search":
            return {"result": {"content": [{"type": "text", "text": "One."}], "structuredContent": {"found": 1}}}
        return {"error": {"code": -32601, "message": "Not here."}}


def _plain_http(headers=None, timeout=None, auth=None):
    """Loading certificates would take longer than the case."""
    return httpx2.AsyncClient(headers=headers, timeout=timeout, auth=auth, verify=False, trust_env=False)


def _notes(app, **options):
    url = app.cleanup.enter_context(Notes(app)).url
    params = {"url": url, "httpx_client_factory": _plain_http}
    return [MCPServerStreamableHttp(params, name="notes", cache_tools_list=True, **options)]


@feature
def mcp_server(app):
    return Case(Agent("desk", mcp_servers=_notes(app)), [SEARCH, "One note."])


@feature
def mcp_server_beside_a_function_tool(app):
    return Case(Agent("desk", mcp_servers=_notes(app), tools=[look_up(app)]), ["Hi."])


@feature
def mcp_config(app):
    config = {"convert_schemas_to_strict": True, "include_server_in_tool_names": True}
    return Case(Agent("desk", mcp_servers=_notes(app), mcp_config=config), ["Hi."])


@feature
def mcp_failure_error_function(app):
    config = {"failure_error_function": lambda context, error: "The notes are locked."}
    return Case(Agent("desk", mcp_servers=_notes(app), mcp_config=config), [call("erase", text="tea"), "Sorry."])


@feature
def mcp_tool_filter_and_structured_content(app):
    servers = _notes(app, tool_filter=create_static_tool_filter(["search"]), use_structured_content=True)
    return Case(Agent("desk", mcp_servers=servers), [SEARCH, "One note."])


@feature
def mcp_tool_filter_that_changes(app):
    def erase_after_search(context, tool):
        return tool.name == "search" or bool(app.log)

    return Case(Agent("desk", mcp_servers=_notes(app, tool_filter=erase_after_search)), [SEARCH, "One note."])


@feature
def mcp_require_approval(app):
    return Case(Agent("desk", mcp_servers=_notes(app, require_approval="always")), [SEARCH, "One note."])
