"""The SDK's span tree as OpenTelemetry spans, sent over OTLP as the standard `OTEL_*` variables say."""

from __future__ import annotations

import json
import os
from typing import Any

from agents import Span, Trace, TracingProcessor
from opentelemetry import trace as otel
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

_WITHOUT_CONTENT = {"type", "name", "model", "from_agent", "to_agent", "triggered", "usage", "tools", "handoffs"}
_EXPORT_SECONDS = 2


class OpenTelemetryProcessor(TracingProcessor):
    def __init__(self, *, content: bool) -> None:
        self._content = content
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "sinan")})
        self._provider = TracerProvider(resource=resource)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=_EXPORT_SECONDS)))
        self._tracer = self._provider.get_tracer("sinan")
        self._open: dict[str, otel.Span] = {}

    def on_trace_start(self, trace: Trace) -> None:
        metadata = getattr(trace, "metadata", None) or {}
        attributes = {"sinan.run_id": metadata["run_id"]} if "run_id" in metadata else {}
        self._open[trace.trace_id] = self._tracer.start_span(f"run {trace.name}", attributes=attributes)

    def on_trace_end(self, trace: Trace) -> None:
        if opened := self._open.pop(trace.trace_id, None):
            opened.end()

    def on_span_start(self, span: Span[Any]) -> None:
        parent = self._open.get(span.parent_id or span.trace_id)
        name = f"{span.span_data.type} {getattr(span.span_data, 'name', None) or ''}".strip()
        self._open[span.span_id] = self._tracer.start_span(name, otel.set_span_in_context(parent) if parent else None)

    def on_span_end(self, span: Span[Any]) -> None:
        if not (opened := self._open.pop(span.span_id, None)):
            return
        data = span.span_data.export()
        if self._content and (response := getattr(span.span_data, "response", None)):
            data |= {"input": span.span_data.input, "output": response.to_dict().get("output")}
        for name, value in data.items():
            if value is not None and (self._content or name in _WITHOUT_CONTENT):
                simple = isinstance(value, str | bool | int)
                opened.set_attribute(f"sinan.{name}", value if simple else json.dumps(value, default=str))
        if span.error:
            opened.set_status(otel.StatusCode.ERROR, span.error["message"] if self._content else None)
        opened.end()

    def shutdown(self) -> None:
        self._provider.shutdown()

    def force_flush(self) -> None:
        self._provider.force_flush(_EXPORT_SECONDS * 1000)
