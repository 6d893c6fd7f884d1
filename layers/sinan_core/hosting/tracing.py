"""Where the SDK's traces go: nowhere, unless OpenTelemetry is asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from agents import set_trace_provider
from agents.tracing.provider import DefaultTraceProvider


@lru_cache(1)
def export_traces(mode: str) -> Callable[[], None] | None:
    """Replace the SDK's exporter to OpenAI, for runs that tools and guardrails start too. Returns what flushes."""
    if mode == "sdk":
        return None
    provider = DefaultTraceProvider()
    set_trace_provider(provider)
    if mode == "off":
        return None
    from sinan_core.hosting.otel import OpenTelemetryProcessor

    provider.register_processor(processor := OpenTelemetryProcessor(content=mode == "otel-content"))
    return processor.force_flush
