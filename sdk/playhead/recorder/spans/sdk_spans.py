"""Makes the OpenTelemetry SDK's span objects, unaffected by `OTEL_*` sampling and limits."""

from __future__ import annotations

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from playhead.recorder.constants import VERSION
from playhead.recorder.spans.codec import SCOPE
from playhead_exporter.otlp import SpanData, StatusCode


class SpanMaker(IdGenerator, SpanProcessor):
    """Makes SDK spans with the ids and times that their nodes already have. One thread uses it."""

    def __init__(self, of: Resource, also_to: SpanProcessor) -> None:
        unset = SpanLimits.UNSET  # `None` would mean "as the environment says".
        provider = TracerProvider(
            sampler=ALWAYS_ON,
            resource=of,
            shutdown_on_exit=False,
            id_generator=self,
            span_limits=SpanLimits(unset, unset, unset, unset, unset, unset, unset, unset),
        )
        provider._disabled = False  # OTEL_SDK_DISABLED is meant for the application's telemetry.
        provider.add_span_processor(also_to)
        provider.add_span_processor(self)
        self._tracer = provider.get_tracer(SCOPE, VERSION)
        self._making = SpanData("", "")
        self._made: list[ReadableSpan] = []

    def make(self, data: SpanData) -> ReadableSpan:
        self._making = data
        context = Context()
        if data.parent_span_id:
            parent = trace.SpanContext(int(data.trace_id, 16), int(data.parent_span_id, 16), False)
            context = trace.set_span_in_context(trace.NonRecordingSpan(parent), context)
        kind = trace.SpanKind(data.kind - 1)
        span = self._tracer.start_span(
            data.name, context, kind, data.attributes, start_time=data.start_ns
        )
        for event in data.events:
            span.add_event(event.name, event.attributes, event.time_ns)
        if data.status_code == StatusCode.ERROR:
            span.set_status(trace.StatusCode.ERROR, data.status_message or None)
        span.end(data.end_ns)
        self._making = SpanData("", "")
        return self._made.pop()

    def on_end(self, span: ReadableSpan) -> None:
        self._made.append(span)

    def generate_trace_id(self) -> int:
        return int(self._making.trace_id, 16)

    def generate_span_id(self) -> int:
        return int(self._making.span_id, 16)
