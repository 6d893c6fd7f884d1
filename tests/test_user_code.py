"""One run's code cannot harm another run."""

import argparse
import asyncio
import sys

import pytest
from agents import input_guardrail

import sinan_core as sinan
from sinan_core.testing import call
from tests.support import kit
from tests.support.kit import results, until


def parses():
    argparse.ArgumentParser().parse_args(["--unknown"])


async def exits():
    sys.exit(1)


async def exits_in_a_task():
    await asyncio.gather(exits())


async def cancels_itself():
    raise asyncio.CancelledError


def stops_iterating():
    next(iter(()))


@pytest.mark.parametrize("door", ["run", "job"])
@pytest.mark.parametrize("tool", [parses, exits, exits_in_a_task, cancels_itself, stops_iterating])
def test_a_tool_that_exits_is_a_tool_error(make_sinan, catalog_of, tool, door):
    sinan.register_tool(name="leave")(tool)
    stack = make_sinan(catalog_of(desk={"tools": ["leave", "lookup"]}))
    stack.model.script([call("leave"), call("lookup", order="1")], "done")

    assert getattr(stack, door)("desk", "hi").response == "done"
    assert [("The tool failed" in each, "shipped" in each) for each in results(stack.model.requests[1])] == [
        (True, False),
        (False, True),
    ]


def test_a_guardrail_that_exits_blocks_its_own_run(make_sinan, catalog_of):
    sinan.register_guardrail(name="leave")(input_guardrail(lambda ctx, agent, text: sys.exit(1)))
    stack = make_sinan(catalog_of(desk={"guardrails": ["leave"]}, other={}))
    stack.model.script("fine")

    assert [stack.run(agent, "hi").error_kind for agent in ("desk", "other")] == ["input_guardrail_tripwire", None]


def test_seventy_hung_calls_leave_other_callers_alone(make_sinan, catalog_of, effects):
    stack = make_sinan(catalog_of(desk={"tools": ["hang", "charge"], "guardrails": ["polite"]}))
    stack.model.script([call("hang")] * 70, "no tools", call("charge", order="1"), "a tool", "released")
    hung = stack.stream("desk", "hi")
    next(iter(hung))
    until(lambda: len(effects) >= 60)

    try:
        answers = [stack.as_caller("eve").run("desk", "hi").response for _ in range(2)]
    finally:
        kit.RELEASED.set()

    assert (answers, hung.result().tools_called) == (["no tools", "a tool"], ["hang"] * 70)
