"""Hands spans to the processors of the application's own tracer provider."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor

from playhead.recorder.constants import VERSION
from playhead.recorder.spans.codec import SCOPE
from playhead.recorder.spans.sdk_spans import SpanMaker
from playhead_exporter.client.batcher import OnLoss, SpanForms


class ProviderConnection(SpanProcessor):
    """A connection to the application's tracer provider, which it joins as a span processor.

    Spans go straight to the provider's processors. Its sampler, limits and id generator are
    bypassed, since each would break a run. `provider` is an SDK `TracerProvider`, or "global" for
    the one that is set when a run starts. `drain` is called before it flushes or shuts down.
    """

    def __init__(self, provider: Any, drain: Callable[[], None]) -> None:
        self._provider, self._drain = provider, drain
        self.tracer: Any = None

    def connect(self) -> None:
        """Register with the provider, once. Does nothing unless it is an SDK `TracerProvider`."""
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


class ProviderSender:
    """The `SpanSender` that passes spans to the provider's processors, one at a time."""

    last_error = last_warning = ""
    throttled = False

    def __init__(self, provider: ProviderConnection, on_loss: OnLoss) -> None:
        self._provider, self._on_loss = provider, on_loss
        self._maker: SpanMaker | None = None
        self._spans: list[SpanForms] = []

    @property
    def pending(self) -> int:
        return len(self._spans)

    def load(self, spans: Iterable[SpanForms]) -> None:
        self._spans = list(spans)[::-1]

    def attempt(self, timeout: float) -> float:
        forms, tracer = self._spans.pop(), self._provider.tracer
        if tracer is None:
            self._on_loss(1, "none of the OpenTelemetry SDK is set, or it is disabled", "")
            return 0.0
        try:
            self._maker = self._maker or SpanMaker(tracer.resource, tracer.span_processor)
            self._maker.make(forms[0]())
        except Exception as error:
            self._on_loss(1, "one of its processors failed", type(error).__name__)
        return 0.0
