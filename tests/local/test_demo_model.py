import json
from datetime import date
from typing import Literal

import pytest
from agents import AgentOutputSchema
from pydantic import BaseModel, Field

from sinan_core.local.model.demo import NOTICE
from sinan_core.local.stack import Stack
from sinan_core.settings import Settings
from sinan_core.testing import ModelRequest, ToolCall, demo


def test_a_conversation_with_the_example_desk(sinan):
    sinan.model.rule = demo
    expected = [
        ("Hello", "support", [], "lookup_order"),
        ("I want a refund", "support", [], "Which order id"),
        ("Where are A1002 and A1001?", "support", ["lookup_order", "lookup_order"], "teapot"),
        ("what was my order number?", "support", [], "A1001"),
        ("What is your refund policy?", "support", [], "Hello"),
        ("Show me the invoice for that order", "billing", ["get_invoice"], "INV-A1001"),
        ("refund it", "support", ["refund"], "Refunded: 42.0"),
        ("Where is order A9999?", "support", ["lookup_order"], "not found"),
    ]
    for message, agent, tools, words in expected:
        run = sinan.run("support", message, session_id="s")
        run = sinan.approve(run.run_id) if run.approvals else run
        assert (message, run.agent, run.tools_called) == (message, agent, tools)
        assert words in run.response and run.response.endswith(NOTICE)


def test_a_provider_with_its_own_key_is_not_given_to_the_demo(emulator, resources, config):
    (config / "agents.yaml").write_text("providers: {own: {api_key_env: OWN}}\nagents: {desk: {description: Helps}}")
    with Stack(config, Settings(), aws=emulator, name=resources.table.removesuffix("-table"), poll=False) as stack:
        assert (stack.demo, stack.catalog.providers["own"].base_url) == (True, "https://api.openai.com/v1")


def ask(*items, tools=None, **body):
    offered = [
        {
            "type": "function",
            "name": name,
            "parameters": {"type": "object", "properties": fields, "required": [*fields]},
        }
        for name, fields in (tools or {}).items()
    ]
    items = [{"role": "user", "content": item} if isinstance(item, str) else item for item in items]
    return demo(ModelRequest("responses", {"input": items, "tools": offered, **body}))


TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
TOOLS = {"get_weather": {"city": TEXT}, "add": {"a": NUMBER, "b": NUMBER}, "cancel_booking": {"booking_id": TEXT}}
QUESTION = {"role": "assistant", "content": "Which booking id should I use for cancel_booking?"}


@pytest.mark.parametrize(
    ("items", "calls"),
    [
        (["What is the weather in New York?"], [ToolCall("get_weather", {"city": "New York"})]),
        (["add 2 and 40", "## Turn Budget\nCancel nothing. 3 turns left."], [ToolCall("add", {"a": 2, "b": 40})]),
        (["Cancel my booking", QUESTION, "BK-204"], [ToolCall("cancel_booking", {"booking_id": "BK-204"})]),
        (["Don't cancel the booking"], []),
        (["你好"], []),
    ],
)
def test_it_calls_the_tools_of_any_catalog(items, calls):
    assert list(ask(*items, tools=TOOLS).calls) == calls


def test_a_message_after_a_failed_turn_is_not_taken_for_steering():
    made = {"type": "function_call", "call_id": "c", "name": "add", "arguments": "{}"}
    failed = ["add 1 and 2", made, {"type": "function_call_output", "call_id": "c", "output": "3"}]
    assert list(ask(*failed, "add 5 and 6", tools=TOOLS).calls) == [ToolCall("add", {"a": 5, "b": 6})]
    assert ask(*failed, "## Turn Budget\nadd", tools=TOOLS).text == f"Here is what add returned.\n3\n\n{NOTICE}"


class Ticket(BaseModel):
    order_id: str
    priority: Literal["low", "high"]
    score: float = Field(gt=0, lt=1)
    due: date
    summary: str = Field(max_length=20)
    related: list["Ticket"]
    owner: str | None


def test_it_fills_a_structured_output():
    text = ask("High priority: A1001", text={"format": {"schema": AgentOutputSchema(Ticket).json_schema()}}).text
    ticket = Ticket.model_validate(json.loads(text))
    assert (ticket.order_id, ticket.priority) == ("A1001", "high")
