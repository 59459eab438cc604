"""Span files that other instrumentation writes."""

import contextlib
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from playhead_exporter import otlp


def span_file(spans, name="spans.jsonl"):
    otlp.write_spans(spans, Path(name), "otlp-json")
    return Path(name)


def traced(program, *instrumentors, **options):
    """Run `program` in one trace under real instrumentors. Gives its result, and the span file."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with contextlib.ExitStack() as stack:
        for each in instrumentors:
            each.instrument(tracer_provider=provider, **options)
            stack.callback(each.uninstrument)
        with provider.get_tracer("app").start_as_current_span("app"):
            result = program()
    return result, span_file(map(otlp.span_data, exporter.get_finished_spans()))


def span(number, attributes=None, parent=1, name="span", **more):
    """A span of one fixed trace. They start in the order of their numbers, and 1 is the root."""
    return otlp.SpanData(
        trace_id="ab" * 16,
        span_id=f"{number:016x}",
        parent_span_id=f"{parent:016x}" if parent and number != parent else None,
        name=name,
        start_ns=number * 10**9,
        end_ns=number * 10**9 + 5,
        attributes=attributes or {},
        **more,
    )
