"""Tools that the provider runs or searches."""

from agents import (
    Agent,
    CodeInterpreterTool,
    FileSearchTool,
    HostedMCPTool,
    ImageGenerationTool,
    ToolSearchTool,
    WebSearchTool,
    tool_namespace,
)

from tests.parity.case import Case, responses_feature
from tests.parity.differences import NO_STORED_APPROVALS, REJECTIONS, rejection
from tests.parity.parts import LOOK_UP, REFUND, look_up, refund, returning
from tests.parity.provider import Items
from tests.support.raw_model import message

TWO_TURNS = ["Hello", "Thanks"]
_WIKI = {"type": "mcp", "server_label": "wiki", "server_url": "https://wiki.example", "require_approval": "always"}
_READ = {"server_label": "wiki", "name": "read", "arguments": "{}"}
_MAY_I_READ = Items({"type": "mcp_approval_request", "id": "mcpr_1", **_READ})
_HAS_READ = Items({"type": "mcp_call", "id": "mcp_1", "output": "A page.", **_READ}, message("Read."))


def _done(kind, **fields):
    return {"type": kind, "id": f"{kind}_1", "status": "completed", **fields}


def _look_up_in(namespace):
    return _done("function_call", call_id="c1", name="look_up", namespace=namespace, arguments=LOOK_UP.arguments_json)


_SEARCHED = _done("web_search_call", action={"type": "search", "query": "tea"})


@responses_feature
def web_and_file_search(app):
    tools = [WebSearchTool(search_context_size="low"), FileSearchTool(["vs_1"], 3, include_search_results=True)]
    citation = {"type": "url_citation", "url": "https://tea.example", "title": "Tea", "start_index": 0, "end_index": 3}
    answer = message({"type": "output_text", "text": "Tea.", "annotations": [citation]})
    script = [Items(_SEARCHED, _done("file_search_call", queries=["tea"]), answer), "Bye."]
    return Case(Agent("desk", tools=tools), script, TWO_TURNS)


@responses_feature
def code_interpreter_and_image_generation(app):
    tools = [
        CodeInterpreterTool({"type": "code_interpreter", "container": {"type": "auto"}}),
        ImageGenerationTool({"type": "image_generation", "quality": "low"}),
    ]
    ran = _done("code_interpreter_call", code="1 + 1", container_id="cntr_1", outputs=[{"type": "logs", "logs": "2"}])
    script = [Items(ran, _done("image_generation_call", result="AAAA"), message("Drawn.")), "Bye."]
    return Case(Agent("desk", tools=tools), script, TWO_TURNS)


@responses_feature
def hosted_tool_before_an_approval(app):
    refunding = _done("function_call", call_id="c1", name="refund", arguments=REFUND.arguments_json)
    return Case(Agent("desk", tools=[WebSearchTool(), refund(app)]), [Items(_SEARCHED, refunding), "Refunded."])


@responses_feature
def hosted_mcp_with_a_callback(app):
    def decide(request):
        app.saw("decide", request.data.name)
        return {"approve": True}

    return Case(
        Agent("desk", tools=[HostedMCPTool(_WIKI, decide)]),
        [_MAY_I_READ, _HAS_READ, "Bye."],
        TWO_TURNS,
        differs=[NO_STORED_APPROVALS],
    )


@responses_feature
def hosted_mcp_approved(app):
    return Case(Agent("desk", tools=[HostedMCPTool(_WIKI)]), [_MAY_I_READ, _HAS_READ])


@responses_feature
def hosted_mcp_rejected(app):
    differs = [REJECTIONS.so(lambda sdk: sdk.requests[-1]["input"][-1].update(reason=rejection(None)))]
    return Case(Agent("desk", tools=[HostedMCPTool(_WIKI)]), [_MAY_I_READ, "Sorry."], approve=False, differs=differs)


@responses_feature
def namespace_with_a_description(app):
    tools = tool_namespace(name="orders", description="Tools for orders.", tools=[look_up(app)])
    return Case(Agent("desk", tools=tools), [Items(_look_up_in("orders")), "Shipped.", "Bye."], TWO_TURNS)


@responses_feature
def one_name_in_two_namespaces(app):
    current = tool_namespace(name="orders", description="Open orders.", tools=[look_up(app)])
    old = tool_namespace(name="archive", description="Old orders.", tools=[returning("In the archive.")])
    return Case(Agent("desk", tools=[*current, *old]), [Items(_look_up_in("archive")), "Archived."])


@responses_feature
def defer_loading_and_tool_search(app):
    tool = look_up(app, defer_loading=True)
    found = {"type": "function", "name": "look_up", "parameters": tool.params_json_schema, "strict": True}
    reply = Items(
        _done("tool_search_call", execution="server", call_id=None, arguments={"paths": ["look_up"]}),
        _done("tool_search_output", execution="server", call_id=None, tools=[found]),
        _look_up_in("look_up"),
    )
    return Case(Agent("desk", tools=[tool, ToolSearchTool()]), [reply, "Shipped.", "Bye."], TWO_TURNS)
