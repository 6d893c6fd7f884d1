from unittest.mock import Mock

import agents
import pytest
from agents.tracing import get_trace_provider
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from sinan_core import chat
from sinan_core.hosting.tracing import export_traces
from sinan_core.local.loopback import LoopbackServer
from sinan_core.testing import call

NESTED = """
from agents import Agent, OpenAIResponsesModel, Runner
from openai import AsyncOpenAI

async def ask():
    async with AsyncOpenAI() as client:
        return (await Runner.run(Agent("inner", model=OpenAIResponsesModel("m", client)), "private")).final_output

@tool
async def consult() -> str:
    return await ask()

@guardrail("input", input_guardrail)
async def judge(ctx, agent, text):
    return verdict(await ask() == "bad")
"""
CONSULTING = {"tools": ["consult"], "guardrails": ["judge"]}


class Collector(LoopbackServer):
    received = b""

    def handle(self, exchange):
        self.received += exchange.body
        exchange.answer(200, b"")


@pytest.fixture
def exporter():
    """Stands where the SDK's exporter to OpenAI does in a new process."""
    export_traces.cache_clear()
    agents.set_trace_processors([spy := Mock(agents.TracingProcessor)])
    yield spy
    get_trace_provider().shutdown()
    export_traces.cache_clear()
    export_traces("off")


@pytest.mark.parametrize(("mode", "exported"), [("", False), ("sdk", True)])
async def test_the_library_exports_only_when_asked(exporter, catalog_of, model, monkeypatch, mode, exported):
    monkeypatch.setenv("SINAN_TRACING", mode)
    model.script("good", call("consult"), "inner", "done")

    run = await chat("hi", "desk", catalog=catalog_of(python=NESTED, desk=CONSULTING))

    assert (run["response"], exporter.on_span_end.called) == ("done", exported)


def test_a_deployment_exports_nothing(exporter, make_sinan, catalog_of):
    stack = make_sinan(catalog_of(python=NESTED, desk=CONSULTING))
    stack.model.script("good", call("consult"), "inner", "done")

    assert (stack.run("desk", "hi").response, exporter.mock_calls) == ("done", [])


@pytest.mark.parametrize("mode", ["otel", "otel-content"])
def test_spans_reach_the_collector_before_the_answer(exporter, make_sinan, catalog_of, monkeypatch, mode):
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        stack = make_sinan(catalog_of(desk={"tools": ["lookup"], "guardrails": ["polite"]}), tracing=mode)
        stack.model.script(call("lookup", order="private"), "private")
        run = stack.run("desk", "private")

    batches = ExportTraceServiceRequest.FromString(collector.received).resource_spans
    spans = {span.name: span for batch in batches for scope in batch.scope_spans for span in scope.spans}
    assert {"run desk", "agent desk", "function lookup", "response", "guardrail polite"} <= spans.keys()
    assert len({span.trace_id for span in spans.values()}) == 1
    assert spans["run desk"].attributes[0].value.string_value == run.run_id
    assert (b"private" in collector.received, exporter.mock_calls) == (mode == "otel-content", [])
