"""Packs spans into requests, and decides what follows from each answer. It never waits."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from playhead_exporter.client.endpoint import Endpoint
from playhead_exporter.client.responses import Answer, Transport
from playhead_exporter.otlp.protobuf import to_message
from playhead_exporter.otlp.spans import SpanData

Forms: TypeAlias = Sequence[Callable[[], SpanData]]
"""Ways to make one span, each smaller than the one before. Only the last lacks something."""

# Under the 1 MB that Kafka and nginx take by default.
_BATCH_BYTES = 900_000
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED_PAUSE = 0.2, 10.0, 60.0
_MAX_TRIES = 36  # About five minutes
_MAX_HANG_UPS = 2


@dataclass(frozen=True)
class _Packed:
    span: Span
    size: int
    smaller: Forms


def transport_to(endpoint: Endpoint, user_agent: str) -> Callable[[], Transport]:
    """Loads the protocol's code now: a fork during an import in another thread can deadlock."""
    if endpoint.protocol == "grpc":
        from playhead_exporter.client.grpc import GrpcTransport

        return lambda: GrpcTransport(endpoint, user_agent)
    from playhead_exporter.client.http import HttpTransport

    return lambda: HttpTransport(endpoint, user_agent)


class Courier:
    """`origin` has the resource and scope of all spans. `lose` is told how many, and why."""

    def __init__(
        self, transport: Transport, origin: SpanData, lose: Callable[[int, str, str], None]
    ) -> None:
        self._transport, self._lose = transport, lose
        self._frame = to_message(origin)
        del self._frame.resource_spans[0].scope_spans[0].spans[:]
        self._batches: deque[list[_Packed]] = deque()
        self._tries = self._hang_ups = 0
        self.trouble = ""

    @property
    def pending(self) -> int:
        return sum(map(len, list(self._batches)))

    def load(self, spans: Iterable[Forms]) -> None:
        room = 0
        for packed in filter(None, map(self._pack, spans)):
            if packed.size > room:
                self._batches.append([])
                room = _BATCH_BYTES
            self._batches[-1].append(packed)
            room -= packed.size

    def attempt(self, timeout: float) -> float:
        """Send one request. Gives the seconds to wait if it has to be sent again, else 0."""
        batch, request = self._batches[0], TracesData()
        request.CopyFrom(self._frame)  # On the wire, this is an export request.
        request.resource_spans[0].scope_spans[0].spans.extend(each.span for each in batch)
        try:
            answer = self._transport.send(request.SerializeToString(), timeout)
        except Exception as error:
            answer = Answer("refused", type(error).__name__)
        self._tries += 1
        self._hang_ups += answer.outcome == "hung up"
        if self._hang_ups >= _MAX_HANG_UPS and batch[0].size > _BATCH_BYTES:
            answer = Answer("too large", "it hung up")  # Some proxies say no more than that.
        if answer.outcome in ("later", "hung up") and self._tries < _MAX_TRIES:
            self.trouble = answer.reason
            pause = min(_FIRST_PAUSE * 2.0 ** (self._tries - 1), _LONGEST_PAUSE)
            return max(pause, min(answer.retry_after, _LONGEST_ASKED_PAUSE))
        self._batches.popleft()
        self._tries, self._hang_ups, self.trouble = 0, 0, ""
        self._settle(batch, answer)
        return 0.0

    def _settle(self, batch: list[_Packed], answer: Answer) -> None:
        first = batch[0]
        if answer.outcome == "taken":
            if answer.rejected:
                self._lose(min(answer.rejected, len(batch)), "it rejected them", answer.reason)
        elif answer.outcome != "too large":
            why = "it refused them" if answer.outcome == "refused" else "it stayed unavailable"
            self._lose(len(batch), why, answer.reason)
        elif len(batch) > 1:
            self._batches.extendleft([batch[len(batch) // 2 :], batch[: len(batch) // 2]])
        elif not first.smaller:
            self._lose(1, "they are too large for it", answer.reason)
        elif smaller := self._pack(first.smaller):
            self._batches.appendleft([smaller])
            if not smaller.smaller:
                detail = f"{first.span.name!r} has {first.size:,} bytes; {answer.reason}"
                self._lose(0, "they are too large for it", detail)

    def _pack(self, forms: Forms) -> _Packed | None:
        for place, form in enumerate(forms, 1):
            try:
                span = to_message(form()).resource_spans[0].scope_spans[0].spans[0]
            except Exception as error:
                if place >= len(forms) - 1:  # Its message could quote the content.
                    self._lose(place == len(forms), "of a fault in Playhead", type(error).__name__)
            else:
                return _Packed(span, span.ByteSize(), forms[place:])
        return None
