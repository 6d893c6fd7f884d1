"""Tools, guardrails and types that the runtime's tests build their catalogs from."""

import asyncio
import json
import os
import threading
import time
from dataclasses import dataclass
from typing import Literal

import httpx2
from agents import (
    GuardrailFunctionOutput,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    function_tool,
    input_guardrail,
    output_guardrail,
    tool_input_guardrail,
)

import sinan_core as sinan
from sinan_core.testing import AwsError

EFFECTS = []
"""What tools and hooks have done in this test."""
RELEASED = threading.Event()
"""The tool `hang` returns once this is set."""

SHORT_INVOCATIONS = {"api_timeout": 200, "worker_timeout": 200, "lease_seconds": 3600}
"""Options for a stack in which skipping `NEARLY_UP` seconds lets no step start, and skipping `UP` cuts one off."""
NEARLY_UP, UP = 150, 195


@dataclass
class Ticket:
    title: str
    priority: int


@dataclass
class Brief:
    topic: str
    depth: int = 1


def effect(*what):
    EFFECTS.append(what)
    if path := os.environ.get("EFFECTS_FILE"):  # for processes that get killed
        with open(path, "a") as file:
            file.write(json.dumps(what) + "\n")


class Audit(sinan.Capability):
    async def on_tool_end(self, ctx, tool, result):
        await asyncio.sleep(0)
        effect("audit", tool.name)

    def instructions(self, ctx):
        return "## Audit\nEvery call is audited."


class Persona(sinan.InstructionBuilder):
    def persona(self):
        return f"You serve {self._ctx_attr('name', 'nobody')}."


def tool(function):
    return sinan.register_tool(name=function.__name__)(function_tool(function))


def guardrail(category, kind):
    return lambda function: sinan.register_guardrail(name=function.__name__, category=category)(kind(function))


def verdict(tripped):
    return GuardrailFunctionOutput(output_info=None, tripwire_triggered=tripped)


def register():
    sinan.register_output("Ticket")(Ticket)
    sinan.register_parameters("Brief")(Brief)
    sinan.register_instruction_builder("persona")(Persona)
    sinan.register_capability("audit")(lambda config: Audit())

    @tool
    async def lookup(order: str) -> dict:
        effect("lookup", order)
        return {"order": order, "shipped": True, "error": None}

    @tool
    def charge(order: str) -> str:
        effect("charge", order)
        return f"charged {order}"

    @tool
    async def refund(order: str) -> str:
        effect("refund", order)
        return f"refunded {order}"

    @tool
    def hang() -> str:
        effect("hang", sinan.current_run().idempotency_key)
        RELEASED.wait(60)
        return "released"

    @tool
    async def dump(size: int) -> str:
        return os.urandom(size // 2).hex()

    @tool
    async def rate(stars: Literal[1, 2, 3]) -> str:
        return "rated"

    @tool
    async def crash(polite: bool) -> str:
        raise ValueError("order is required") if polite else RuntimeError("password=hunter2")

    @tool
    async def whoami(ctx: RunContextWrapper) -> dict:
        return {"caller": sinan.current_run().caller, "context": ctx.context}

    @guardrail("input", input_guardrail)
    def polite(ctx, agent, text):
        return verdict("rude" in text)

    @guardrail("input", input_guardrail)
    async def no_cards(ctx, agent, text):
        await asyncio.sleep(0.05)
        return verdict("4111" in text)

    @guardrail("output", output_guardrail)
    async def no_secrets(ctx, agent, output):
        if "explode" in str(output):
            raise RuntimeError(str(output))
        return verdict("SECRET" in str(output))

    @sinan.register_guardrail(holdback=6)
    @output_guardrail
    async def growing(ctx, agent, text):
        return verdict("SECRET" in text)

    @guardrail("tool_input", tool_input_guardrail)
    def no_order_zero(data):
        if '"0"' in data.context.tool_arguments:
            return ToolGuardrailFunctionOutput.reject_content("Order 0 is off limits.")
        if '"stop"' in data.context.tool_arguments:
            return ToolGuardrailFunctionOutput.raise_exception()
        if '"bug"' in data.context.tool_arguments:
            raise KeyError("bug")
        return ToolGuardrailFunctionOutput.allow()


TOOLS = """
tools:
  lookup: {description: Finds an order, idempotent: true}
  refund: {needs_approval: true}
  crash: {recovery_hint: Name an order.}
"""


SDK_AGENTS = """
from sinan_core.catalog.registries import process_registries

for definition in process_registries().agents.values():
    sinan.register_agent(definition)
"""
"""Python for a catalog that is to have the agents that the test has registered."""


def write_catalog(folder, agents, tools=TOOLS, python="", top=None):
    """`agents` holds each agent's own keys by name, and `top` the other blocks of agents.yaml."""
    described = {name: {"model": "m", "description": "Helps", **keys} for name, keys in agents.items()}
    folder.mkdir(exist_ok=True)
    (folder / "agents.yaml").write_text(json.dumps({"agents": described, **(top or {})}))
    (folder / "tools.yaml").write_text(tools)
    (folder / "tools.py").write_text(f"from tests.support.kit import *\n\nregister()\n{python}")
    (folder / "knowledge").mkdir(exist_ok=True)
    (folder / "knowledge" / "shop.yaml").write_text("content: The shop closes at six.")
    return folder


def events_in(response):
    return [(event.id, event.event, event.json()) for event in httpx2.EventSource(response, max_event_size=None)]


def stream(stack, message="hi", agent="desk", **body):
    """The events of one turn in the session `s`."""
    body = {"message": message, "session_id": "s", "stream": True, **body}
    return events_in(stack.http.post(f"/v1/agents/{agent}/runs", json=body))


def results(request):
    """What the model has been told of this turn's calls."""
    return [result.output for result in request.tool_results]


def all_that_is_shown(stack, run_id, session="s"):
    """Every answer in which a run's caller could read something of it."""
    paths = [f"/v1/runs/{run_id}{tail}" for tail in ("", "/events", "/steps")]
    paths += ["/v1/sessions", f"/v1/sessions/{session}", f"/v1/sessions/{session}/turns"]
    return "\n".join(stack.http.get(path).text for path in paths)


def text_from(events):
    """The text that a reader ends up with, who drops partial text when told to."""
    kept, partial = "", ""
    for _, name, data in events:
        if name == "text_delta":
            partial += data["delta"]
        elif name == "restart":
            partial = ""
        elif name == "message_output":
            assert partial == data["text"]
            kept, partial = kept + partial, ""
    return kept


def outline(items):
    """History in short, once each call is found to have exactly one result after it."""
    calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
    assert calls == [item["call_id"] for item in items if item.get("type") == "function_call_output"]

    def short(item):
        if "role" in item:
            content = item["content"]
            return f"{item['role']}: {content if isinstance(content, str) else content[0]['text']}"
        return {"function_call": f"call: {item.get('name')}", "reasoning": "reasoning"}.get(
            item["type"], f"result: {item.get('output')}"
        )

    return [short(item) for item in items]


def usage_of(requests):
    return {
        "requests": requests,
        "input_tokens": 10 * requests,
        "output_tokens": 5 * requests,
        "total_tokens": 15 * requests,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }


def assert_usage(usage, reported, cut_off=0):
    """`reported` calls were counted by the model, and `cut_off` more by estimate."""
    if not cut_off:
        assert usage == usage_of(reported)
    else:
        assert (usage["requests"], usage["estimated"]) == (reported + cut_off, True)
        assert usage["total_tokens"] > usage_of(reported)["total_tokens"]


def until(condition, seconds=20):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.01)
    return result


def stored_text(stack):
    """All that the table holds, with its payloads unpacked."""
    rows, pages = stack.service.runtime.store.rows, stack.resources.client("dynamodb").get_paginator("scan")
    values = [
        (item["pk"]["S"], name, *value.values())
        for page in pages.paginate(TableName=stack.resources.table)
        for item in page["Items"]
        for name, value in item.items()
    ]
    return "\n".join(rows.unpack(pk, value) if isinstance(value, bytes) else value for pk, _, value in values)


def storage_down_while(condition):
    """An interceptor. To a run, losing its table is as good as a crash."""

    def deny(made, proceed):
        if made.service == "dynamodb" and condition():
            raise AwsError("AccessDeniedException")
        return proceed()

    return deny


def take_over(stack, run_id):
    """Let a lease run out in a stack that does not poll, and have a worker finish the run."""
    stack.clock.skip(stack.stack.settings.lease_seconds + 1)
    job = {"agent": "desk", "message": "hi", "run_id": run_id, "caller": "local"}
    record = {"messageId": "m", "receiptHandle": "h", "attributes": {"ApproximateReceiveCount": "2"}}
    stack.stack.poller.workers.invoke({"Records": [{**record, "body": json.dumps(job)}]})
    return stack.get(run_id)
