"""Packs spans into requests, and decides from each response whether to retry, split or drop."""

import _random
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from playhead_exporter.client.endpoint import Endpoint
from playhead_exporter.client.responses import ExportResult, Transport
from playhead_exporter.otlp.protobuf import to_message
from playhead_exporter.otlp.spans import SpanData

SpanForms: TypeAlias = Sequence[Callable[[], SpanData]]
"""Functions that build ever smaller versions of one span. Only the last may lack content."""

OnLoss: TypeAlias = Callable[[int, str, str], None]
"""A callback for `(spans lost, reason, detail)`. The count is 0 if a span lost only its content."""

# Under the 1 MB that Kafka and nginx take by default.
_BATCH_BYTES = 900_000
_FIRST_DELAY, _MAX_DELAY, _MAX_REQUESTED_DELAY = 0.2, 10.0, 60.0
# Jitter only lengthens a delay, by up to this fraction, so a requested delay is never cut short.
_JITTER = 0.2
_MAX_TRIES = 36  # About five minutes
_MAX_DISCONNECTS = 2


@dataclass(frozen=True)
class _EncodedSpan:
    span: Span
    size: int
    smaller: SpanForms


def transport_factory(endpoint: Endpoint, user_agent: str) -> Callable[[], Transport]:
    """Return a function that creates a transport for the endpoint.

    The protocol's module is imported here, and not on the thread that sends, because a fork during
    an import in another thread can deadlock.
    """
    if endpoint.protocol == "grpc":
        from playhead_exporter.client.grpc import GrpcTransport

        return lambda: GrpcTransport(endpoint, user_agent)
    from playhead_exporter.client.http import HttpTransport

    return lambda: HttpTransport(endpoint, user_agent)


class Batcher:
    """Sends spans in batches, one request per `attempt`. It never sleeps: its caller does.

    `origin` is a span whose resource and scope are sent as those of every span.
    """

    def __init__(self, transport: Transport, origin: SpanData, on_loss: OnLoss) -> None:
        self._transport, self._on_loss = transport, on_loss
        self._empty_request = to_message(origin)
        del self._empty_request.resource_spans[0].scope_spans[0].spans[:]
        self._batches: deque[list[_EncodedSpan]] = deque()
        self._tries = self._disconnects = 0
        # A generator of its own, of the C base class: the application may have seeded or mocked
        # `random`, and Playhead's entropy hooks patch `random.Random`.
        self._random = _random.Random()
        self.last_error = self.last_warning = ""
        self.throttled = False

    @property
    def pending(self) -> int:
        return sum(map(len, list(self._batches)))

    def load(self, spans: Iterable[SpanForms]) -> None:
        """Encode spans and divide them into batches."""
        room = 0
        for encoded in filter(None, map(self._encode, spans)):
            if encoded.size > room:
                self._batches.append([])
                room = _BATCH_BYTES
            self._batches[-1].append(encoded)
            room -= encoded.size

    def attempt(self, timeout: float) -> float:
        """Send the oldest batch. Return the seconds to wait if it must be sent again, else 0."""
        batch, request = self._batches[0], TracesData()
        request.CopyFrom(self._empty_request)  # On the wire, this is an export request.
        request.resource_spans[0].scope_spans[0].spans.extend(each.span for each in batch)
        try:
            result = self._transport.send(request.SerializeToString(), timeout)
        except Exception as error:
            result = ExportResult("refused", type(error).__name__)
        self._tries += 1
        self._disconnects += result.outcome == "disconnected"
        if self._disconnects >= _MAX_DISCONNECTS and batch[0].size > _BATCH_BYTES:
            result = ExportResult("too large", "it hung up")  # Some proxies say no more than that.
        if result.outcome in ("retry", "disconnected") and self._tries < _MAX_TRIES:
            self.last_error, self.throttled = result.reason, result.retry_after > 0
            backoff = min(_FIRST_DELAY * 2.0 ** (self._tries - 1), _MAX_DELAY)
            delay = max(backoff, min(result.retry_after, _MAX_REQUESTED_DELAY))
            return delay * (1 + _JITTER * self._random.random())
        self._batches.popleft()
        self._tries, self._disconnects, self.last_error, self.throttled = 0, 0, "", False
        self._finish(batch, result)
        return 0.0

    def _finish(self, batch: list[_EncodedSpan], result: ExportResult) -> None:
        """Handle a batch's final result: report lost spans, or split or shrink it if too large."""
        first = batch[0]
        if result.outcome == "accepted":
            if result.rejected:
                self._on_loss(min(result.rejected, len(batch)), "it rejected them", result.reason)
            else:
                self.last_warning = result.reason
        elif result.outcome != "too large":
            why = "it refused them" if result.outcome == "refused" else "it stayed unavailable"
            self._on_loss(len(batch), why, result.reason)
        elif len(batch) > 1:
            self._batches.extendleft([batch[len(batch) // 2 :], batch[: len(batch) // 2]])
        elif not first.smaller:
            self._on_loss(1, "they are too large for it", result.reason)
        elif smaller := self._encode(first.smaller):
            self._batches.appendleft([smaller])
            if not smaller.smaller:
                detail = f"{first.span.name!r} has {first.size:,} bytes; {result.reason}"
                self._on_loss(0, "they are too large for it", detail)

    def _encode(self, forms: SpanForms) -> _EncodedSpan | None:
        """Encode the first version of a span that builds without an error, or return None."""
        for number, form in enumerate(forms, 1):
            try:
                span = to_message(form()).resource_spans[0].scope_spans[0].spans[0]
            except Exception as error:
                if number >= len(forms) - 1:
                    name = type(error).__name__  # Its message could quote the content.
                    self._on_loss(number == len(forms), "of an error in Playhead", name)
            else:
                return _EncodedSpan(span, span.ByteSize(), forms[number:])
        return None
