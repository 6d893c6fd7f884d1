"""Tools as people write them."""

import asyncio
import functools
import json
from dataclasses import dataclass
from datetime import date
from typing import Any

import pytest
from agents import Agent, ToolSearchTool, ToolsToFinalOutputResult, function_tool, handoff, tool_namespace
from pydantic import BaseModel

from sinan_core import AgentSession, CatalogError, chat, register_agent, register_tool, resume
from sinan_core.runtime.journal.history import UNKNOWN_OUTCOME
from sinan_core.testing import call
from tests.support.kit import results
from tests.support.odd_host import Talk


class Receipt(BaseModel):
    total: int


@pytest.fixture
def result_of(catalog_of, model):
    async def run(function, **arguments):
        register_tool("it")(function)
        model.script(call("it", **arguments), "done")
        assert (await Talk(catalog_of(desk={"tools": ["it"]}))())["success"]
        return results(model.requests[-1])[0]

    return run


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@logged
async def decorated(order: str):
    return [order]


async def yields_later(order: str):
    yield order


def yields(order: str):
    yield order


@pytest.mark.parametrize("function", [decorated, function_tool(decorated), yields_later, yields])
async def test_a_function_runs_whatever_it_first_returns(result_of, function):
    assert await result_of(function, order="1") == '["1"]'


def taking(kind):
    def tag(labels):
        return labels

    tag.__annotations__["labels"] = kind
    return tag


@pytest.mark.parametrize(
    ("function", "labels"),
    [
        (taking(list), [1, "a"]),
        (function_tool(taking(list)), [1, "a"]),
        (taking(dict), {"a": 1}),
        (taking(list[dict[str, int]]), [{"a": 1}]),
        (taking(Any), {"a": 1}),
        (taking(tuple[int, str]), [1, "a"]),
        (taking(set[int]), [1]),
    ],
)
async def test_parameters_that_cannot_be_strict_are_sent_without(result_of, model, function, labels):
    assert json.loads(await result_of(function, labels=labels)) == labels
    sent = model.requests[0].tools["it"]
    schema = sent["parameters"]["properties"]["labels"]
    assert (sent["strict"], schema.get("type") != "array" or "items" in schema) == (False, True)


@pytest.mark.parametrize(
    ("python", "fix"),
    [
        ("@function_tool\ndef tag(order: str, labels: dict): ...", "strict_mode=False"),
        ("@sinan.register_tool\ndef tag(order: str, labels: threading.Thread): ...", "a plain type"),
    ],
)
def test_a_parameter_that_cannot_work_is_named_with_the_fix(catalog_of, python, fix):
    with pytest.raises(CatalogError, match=f"tools.py:.*'labels'.*{fix}"):
        catalog_of(python=python, desk={})


@dataclass
class Blob:
    data: bytes


class Table:
    def tolist(self):
        return [1, 2]


@pytest.mark.parametrize(
    ("value", "read"),
    [
        (
            {"digest": b"\xff", "sales": {date(2027, 1, 1): 412}},
            {"digest": "base64:/w==", "sales": {"2027-01-01": 412}},
        ),
        ([Blob(b"\xff"), {(1, 2): "\ud83d"}], [{"data": "base64:/w=="}, {"[1,2]": "\ufffd"}]),
        ([Table(), object()], [[1, 2], "[Left out: a value of the type object, which is not JSON.]"]),
    ],
)
async def test_nothing_of_a_result_is_dropped_silently(result_of, value, read):
    assert json.loads(await result_of(lambda: value)) == read


@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_call_that_outlasts_its_own_timeout_is_unknown(catalog_of, model, idempotent):
    @register_tool(idempotent=idempotent)
    @function_tool(timeout=0.01)
    async def pay():
        await asyncio.Event().wait()

    model.script(call("pay"), "done")
    run = await Talk(catalog_of(desk={"tools": ["pay"]}))()

    assert ["unknown_outcomes" in run, results(model.requests[1]) == [UNKNOWN_OUTCOME]] == [not idempotent] * 2


async def test_a_typed_result_that_ends_the_run_is_the_object_also_after_a_pause(catalog_of, model):
    @function_tool(output_type=Receipt)
    def total() -> Receipt:
        return Receipt(total=7)

    @function_tool(needs_approval=True)
    def send(): ...

    tools = [*tool_namespace(name="till", description="The till.", tools=[total]), ToolSearchTool()]
    register_agent(Agent("shown", tools=tools))
    register_agent(Agent("desk", tools=[total, send], output_type=Receipt, tool_use_behavior="stop_on_first_tool"))
    model.script([call("total"), call("send")], "Hello.")
    session = AgentSession("s")

    paused = await chat("hi", "desk", session)
    run = await resume(paused["run_id"], [{"id": paused["approvals"][0]["id"], "approve": True}], session)
    await chat("hi", "shown")

    namespace = model.requests[1].body["tools"][0]
    assert run["response"] == Receipt(total=7)
    assert (namespace["description"], "total" in namespace["tools"][0]["output_schema"]["properties"]) == (
        "The till.",
        True,
    )


async def test_a_handoff_object_keeps_the_conversation_and_its_callback_runs_once(catalog_of, model, effects):
    @function_tool(needs_approval=True)
    def send(): ...

    billing = Agent("billing", instructions="Bill.", tools=[send])
    register_agent(Agent("desk", handoffs=[handoff(billing, on_handoff=lambda context: effects.append("handed"))]))
    model.script(call("transfer_to_billing"), call("send"), "Sent.", "Still me.")
    session = AgentSession("s")

    paused = await chat("hi", "desk", session)
    await resume(paused["run_id"], [{"id": paused["approvals"][0]["id"], "approve": True}], session)

    assert ((await chat("And?", "desk", session))["agent"], model.requests[-1].instructions, effects) == (
        "billing",
        "Bill.",
        ["handed"],
    )


async def test_a_handoffs_filter_can_redact_a_result_that_the_loop_holds_as_an_object(catalog_of, model):
    @function_tool
    def total() -> Receipt:
        return Receipt(total=7)

    def redact(data):
        for item in data.pre_handoff_items:
            if item.type == "tool_call_output_item":
                item.raw_item["output"] = "(private)"
        return data

    handoffs = [handoff(Agent("billing"), input_filter=redact)]
    register_agent(
        Agent("desk", tools=[total], handoffs=handoffs, tool_use_behavior=lambda *_: ToolsToFinalOutputResult(False))
    )
    model.script(call("total"), call("transfer_to_billing"), "done")

    await chat("hi", "desk")

    assert [results(request)[0] for request in model.requests[1:]] == ['{"total":7}', "(private)"]
