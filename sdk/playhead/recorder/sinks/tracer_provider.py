"""Hands spans to the processors of the application's own tracer provider."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor

from playhead.recorder.constants import VERSION
from playhead.recorder.sinks.export_queue import Lose
from playhead.recorder.spans.codec import SCOPE
from playhead.recorder.spans.sdk_spans import SpanMaker
from playhead_exporter.client.batcher import Forms


class OwnProvider(SpanProcessor):
    """Its sampler, limits and id generator are passed by: each would break a run.

    `provider` is one of the SDK, or "global" for the one that the application has set by the time
    of a run. `drain` is called before that provider flushes or shuts down.
    """

    def __init__(self, provider: Any, drain: Callable[[], None]) -> None:
        self._provider, self._drain = provider, drain
        self.tracer: Any = None

    def connect(self) -> None:
        if self.tracer is not None:
            return
        provider = trace.get_tracer_provider() if self._provider == "global" else self._provider
        tracer = provider.get_tracer(SCOPE, VERSION)
        processors = getattr(tracer, "span_processor", None)
        if processors is None:
            return
        self.tracer = tracer
        if isinstance(others := getattr(processors, "_span_processors", None), tuple):
            processors._span_processors = (self, *others)  # They shut down in this order.

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        self._drain()
        return True

    def shutdown(self) -> None:
        self._drain()


class ProviderCarrier:
    trouble = ""

    def __init__(self, provider: OwnProvider, lose: Lose) -> None:
        self._provider, self._lose = provider, lose
        self._maker: SpanMaker | None = None
        self._spans: list[Forms] = []

    @property
    def pending(self) -> int:
        return len(self._spans)

    def load(self, spans: Iterable[Forms]) -> None:
        self._spans = list(spans)[::-1]

    def attempt(self, timeout: float) -> float:
        forms, tracer = self._spans.pop(), self._provider.tracer
        if tracer is None:
            self._lose(1, "none of the OpenTelemetry SDK is set, or it is disabled", "")
            return 0.0
        try:
            self._maker = self._maker or SpanMaker(tracer.resource, tracer.span_processor)
            self._maker.make(forms[0]())
        except Exception as error:
            self._lose(1, "one of its processors failed", type(error).__name__)
        return 0.0
