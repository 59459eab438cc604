"""The transport for OTLP over gRPC."""

import contextlib
import os
import threading
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

from playhead_exporter.client.endpoint import Endpoint
from playhead_exporter.client.responses import TOO_LARGE, ExportResult, accepted, quote_message

_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_RETRYABLE = frozenset(
    {"ABORTED", "CANCELLED", "DATA_LOSS", "DEADLINE_EXCEEDED", "OUT_OF_RANGE", "UNAVAILABLE"}
)
_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_FORK_WAIT_SECONDS = 0.1


class GrpcTransport:
    """Sends export requests over one channel. A forked child must create its own transport."""

    def __init__(self, endpoint: Endpoint, user_agent: str) -> None:
        self._endpoint, self._user_agent = endpoint, user_agent
        self._secrets = endpoint.secrets()
        self._channel: grpc.Channel | None = None

    def send(self, request: bytes, timeout: float) -> ExportResult:
        with _ForkGuard.lock():
            self._channel = channel = self._channel or self._open()
            export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_EXPORT)
            try:
                response = export(request, timeout=timeout, metadata=self._endpoint.headers)
                return accepted(response, self._secrets)
            except grpc.RpcError as error:
                # A channel that has failed would wait up to two minutes before it connects again.
                self._channel = None
                channel.close()
                return _failure(error, self._secrets)
            finally:
                _ForkGuard.overdue = False

    def _open(self) -> grpc.Channel:
        endpoint = self._endpoint
        options = [
            ("grpc.primary_user_agent", self._user_agent),
            ("grpc.use_local_subchannel_pool", 1),  # Not the connection of a parent process.
        ]
        compression = _COMPRESSIONS.get(endpoint.compression)
        target = endpoint.grpc_target or endpoint.address
        if endpoint.url.scheme == "http" and not endpoint.url.port:
            target += ":80"
        if not endpoint.tls:
            return grpc.insecure_channel(target, options, compression)
        key = endpoint.client_key or endpoint.client_certificate
        files = endpoint.certificate, key, endpoint.client_certificate
        roots, private, chain = (Path(file).read_bytes() if file else None for file in files)
        credentials = grpc.ssl_channel_credentials(roots, private, chain)
        return grpc.secure_channel(target, credentials, options, compression)


def _failure(error: Any, secrets: set[str]) -> ExportResult:
    code, trailers, status = error.code().name, dict(error.trailing_metadata() or ()), Status()
    with contextlib.suppress(DecodeError, ValueError):
        status = Status.FromString(trailers.get("grpc-status-details-bin", b""))
    message = error.details() or status.message
    reason = f"gRPC {code}: {quote_message(message, secrets)}".removesuffix(": ")
    if code != "UNAVAILABLE" and TOO_LARGE.search(message):
        return ExportResult("too large", reason)
    delay = _requested_delay(status, trailers)
    if code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and delay is not None):
        return ExportResult("retry", reason, retry_after=delay or 0.0)
    return ExportResult("refused", reason)


def _requested_delay(status: Status, trailers: dict[str, bytes]) -> float | None:
    """Return the seconds in the failure's `RetryInfo`, or None if it has none."""
    # Some servers send it in a trailer of its own, where Python's stock exporter looks for it.
    details = (each.value for each in status.details if each.Is(RetryInfo.DESCRIPTOR))
    if (encoded := next(details, trailers.get("google.rpc.retryinfo-bin"))) is None:
        return None
    try:
        delay = RetryInfo.FromString(encoded).retry_delay
    except DecodeError:
        return None
    return float(delay.seconds + delay.nanos / 1e9)


class _ForkGuard:
    """Makes a fork wait briefly for a gRPC call to end, since gRPC cannot handle a fork mid-call.

    `overdue` means that one fork's wait for this call has timed out, so later forks do not wait.
    """

    overdue = False
    _locks: dict[int, threading.RLock] = {}  # noqa: RUF012 - one for each process

    @classmethod
    def lock(cls) -> threading.RLock:
        return cls._locks.setdefault(os.getpid(), threading.RLock())

    @classmethod
    def before_fork(cls) -> None:
        cls.overdue = not cls.lock().acquire(timeout=0 if cls.overdue else _FORK_WAIT_SECONDS)

    @classmethod
    def after_fork(cls) -> None:
        with contextlib.suppress(RuntimeError):  # The call did not end in time.
            cls.lock().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_ForkGuard.before_fork, after_in_parent=_ForkGuard.after_fork)
