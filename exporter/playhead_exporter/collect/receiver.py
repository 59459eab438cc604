"""Validates, redacts and commits the spans of an export request, and builds the response."""

import logging
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.rpc import code_pb2  # type: ignore[import-untyped]
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import playhead_semconv as semconv
from playhead_exporter.collect.group_commit import GroupCommitter
from playhead_exporter.collect.metrics import Counters
from playhead_exporter.collect.redaction import BatchRedactor
from playhead_exporter.errors import PlayheadError
from playhead_exporter.http_server import MAX_BODY, RequestRefusedError
from playhead_exporter.log.storage.duplicates import AppendResult, ReceivedSpan
from playhead_exporter.log.types import LogBusyError
from playhead_exporter.log.writer import Writer
from playhead_exporter.otlp import SpanData, encode_data, spans_in_request
from playhead_exporter.otlp.requests import RequestTooLargeError

_logger = logging.getLogger("playhead")

Encoding = Literal["protobuf", "json"]

MAX_REQUESTS = 64
RETRY_INFO = RetryInfo(retry_delay=Duration(seconds=1))

_TRACE_ID, _SPAN_ID = re.compile("(?!0+$)[0-9a-f]{32}"), re.compile("(?!0+$)[0-9a-f]{16}")
_GAP = "`playhead collect` redacted some of its content, so it is not as it was recorded"
# RESOURCE_EXHAUSTED is retried only if it comes with RetryInfo.
_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.NOT_FOUND,
    405: code_pb2.UNIMPLEMENTED,
    408: code_pb2.DEADLINE_EXCEEDED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    500: code_pb2.INTERNAL,
    503: code_pb2.UNAVAILABLE,
}


class Receiver:
    """Handles export requests from many threads, and limits how many it holds in memory."""

    def __init__(self, writer: Writer, cleaner: BatchRedactor, max_size: int) -> None:
        self.max_size, self.counters = max_size, Counters()
        self._cleaner, self._committer = cleaner, GroupCommitter(writer, self.counters)
        self._max_queued_bytes = 2 * max(max_size, MAX_BODY)
        self._lock = threading.Lock()
        self._requests = self._bytes = 0
        self._warned: set[str] = set()
        self.draining = False

    @property
    def health_problem(self) -> str | None:
        """Why the health check fails, or None."""
        if self.draining:
            return "This server is shutting down."
        return "The log cannot be written." if self._committer.is_failing else None

    def metrics(self) -> str:
        return self.counters.text({"queue_requests": self._requests, "queue_bytes": self._bytes})

    def export(self, read: Callable[[int], bytes], encoding: Encoding) -> Message:
        """Read a request with `read(max_size)`, store its spans durably, and return the response.

        Raises RequestRefusedError.
        """
        if self.draining:
            raise _retry_later("This server is shutting down.")
        # The slot is reserved first, so that a request which gets none is never read into memory.
        with self._reserve(requests=1):
            data = read(self.max_size)
            with self._reserve(size=len(data)):
                try:
                    spans = spans_in_request(data, encoding) if data else []
                except RequestTooLargeError as error:
                    raise RequestRefusedError(413, str(error)) from error
                except PlayheadError as error:
                    raise RequestRefusedError(400, str(error)) from error
                return self._store(spans)

    @contextmanager
    def _reserve(self, requests: int = 0, size: int = 0) -> Iterator[None]:
        with self._lock:
            held, queued = self._requests + requests, self._bytes + size
            if held > MAX_REQUESTS or queued > self._max_queued_bytes:
                raise _retry_later("The queue is full.")
            self._requests, self._bytes = held, queued
        try:
            yield
        finally:
            with self._lock:
                self._requests, self._bytes = self._requests - requests, self._bytes - size

    def _store(self, spans: Sequence[SpanData]) -> Message:
        rejected: Counter[str] = Counter()
        valid = []
        for span in spans:
            if problem := _id_problem(span):
                rejected[problem] += 1
            else:
                valid.append(span)
        accepted, arrivals, room = [], [], 2 * self._max_queued_bytes
        for before, span in zip(valid, self._cleaner.clean(valid), strict=True):
            gap = _GAP if _breaks_digest(before, span) else None
            try:
                arrival = ReceivedSpan.of(encode_data(span), gap)
            except ValueError:
                rejected["is larger than the log allows, or has a value that it cannot hold"] += 1
                continue
            room -= len(arrival.body)  # Each entry has its own copy of the resource.
            if room < 0:
                raise RequestRefusedError(
                    413, "The resource is too large for so many spans. Send fewer."
                )
            accepted.append((span, span is not before))
            arrivals.append(arrival)
        for (span, redacted), fate in zip(accepted, self._commit(arrivals), strict=True):
            if fate is AppendResult.ERASED:
                rejected["belongs to a run that was erased"] += 1
            else:
                self._count(span, redacted, fate)
        return self._response(rejected)

    def _commit(self, arrivals: Sequence[ReceivedSpan]) -> list[AppendResult]:
        try:
            return self._committer.commit(arrivals) if arrivals else []
        except LogBusyError as error:
            raise _retry_later("The log is busy.") from error
        except Exception as error:
            # The cause names this machine's paths, so it goes to standard error alone.
            raise _retry_later("The log cannot be written.") from error

    def _count(self, span: SpanData, redacted: bool, fate: AppendResult) -> None:
        if fate is AppendResult.DUPLICATE:
            self.counters.add("spans_duplicate_total")
            return
        self.counters.add("spans_stored_total")
        if redacted:
            self.counters.add("spans_redacted_total")
        if _is_node(span) and semconv.INPUT not in span.attributes:
            self.counters.add("spans_without_content_total")
            remedy = "Set PLAYHEAD_EXPORT_CONTENT=true where they are recorded."
            if span.attributes.get(semconv.CONTENT_WITHHELD) == "size":
                remedy = "They were too large: raise --max-size, and the limit of any Collector."
            self._warn_once(
                "Playhead spans are arriving without their content, so their runs cannot be "
                f"replayed. {remedy}"
            )

    def _response(self, rejected: Counter[str]) -> Message:
        self.counters.add("spans_rejected_total", rejected.total())
        response = ExportTraceServiceResponse()
        for why in rejected:
            self._warn_once(f"A span was rejected, since it {why}. Later ones are only counted.")
        if rejected:
            reasons = (f"{count} rejected: the span {why}." for why, count in rejected.items())
            response.partial_success.rejected_spans = rejected.total()
            response.partial_success.error_message = " ".join(reasons)
        return response

    def _warn_once(self, message: str) -> None:
        with self._lock:
            if message in self._warned:
                return
            self._warned.add(message)
        _logger.warning(message)


def status_of(refusal: RequestRefusedError) -> Status:
    """Return the gRPC `Status` for an HTTP error. A 503 gets `RetryInfo`."""
    message = str(refusal)[:1000].encode(errors="backslashreplace").decode()
    status = Status(code=_CODES.get(refusal.status, code_pb2.INVALID_ARGUMENT), message=message)
    if refusal.status == 503:
        status.details.add().Pack(RETRY_INFO)
    return status


def _retry_later(reason: str) -> RequestRefusedError:
    headers = {"Retry-After": str(RETRY_INFO.retry_delay.seconds)}
    return RequestRefusedError(503, f"{reason} Send the spans again.", headers)


def _id_problem(span: SpanData) -> str | None:
    if not _TRACE_ID.fullmatch(span.trace_id):
        return "has no valid trace id"
    if not _SPAN_ID.fullmatch(span.span_id):
        return "has no valid span id"
    if span.parent_span_id is not None and not _SPAN_ID.fullmatch(span.parent_span_id):
        return "has a parent whose id is not valid"
    return None


def _is_node(span: SpanData) -> bool:
    return semconv.NODE_KIND in span.attributes


def _breaks_digest(before: SpanData, after: SpanData) -> bool:
    """Return whether redaction changed any of the data that the run's digest covers."""
    if after is before or not _is_node(before):
        return False
    hashed = (semconv.NODE_NAME, semconv.INPUT, semconv.OUTPUT, semconv.ERROR, semconv.STREAM)
    return before.events != after.events or any(
        before.attributes.get(key) != after.attributes.get(key) for key in hashed
    )
