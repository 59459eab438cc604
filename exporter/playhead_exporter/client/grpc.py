"""OTLP over gRPC."""

import os
import threading
from pathlib import Path
from typing import Any

import grpc

from playhead_exporter.client.endpoint import Endpoint
from playhead_exporter.client.responses import TOO_LARGE, Answer, taken

_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_RETRYABLE = frozenset(
    {"ABORTED", "CANCELLED", "DATA_LOSS", "DEADLINE_EXCEEDED", "OUT_OF_RANGE", "UNAVAILABLE"}
)
_RETRY_INFO = frozenset({"grpc-status-details-bin", "google.rpc.retryinfo-bin"})
_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_FORK_WAIT_SECONDS = 0.1


class GrpcTransport:
    """For one process. A forked child makes its own."""

    def __init__(self, endpoint: Endpoint, user_agent: str) -> None:
        self._endpoint, self._user_agent = endpoint, user_agent
        self._channel: grpc.Channel | None = None

    def send(self, request: bytes, timeout: float) -> Answer:
        with _Calls.lock():
            self._channel = channel = self._channel or self._open()
            export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_EXPORT)
            try:
                return taken(export(request, timeout=timeout, metadata=self._endpoint.headers))
            except grpc.RpcError as error:
                # A channel that has failed would wait up to two minutes before it connects again.
                self._channel = None
                channel.close()
                return _answer(error)
            finally:
                _Calls.overdue = False

    def _open(self) -> grpc.Channel:
        endpoint = self._endpoint
        options = [
            ("grpc.primary_user_agent", self._user_agent),
            ("grpc.use_local_subchannel_pool", 1),  # Not the connection of a parent process.
        ]
        compression = _COMPRESSIONS.get(endpoint.compression)
        if endpoint.url.scheme == "http":
            address = endpoint.address if endpoint.url.port else f"{endpoint.address}:80"
            return grpc.insecure_channel(address, options, compression)
        key = endpoint.client_key or endpoint.client_certificate
        files = endpoint.certificate, key, endpoint.client_certificate
        roots, private, chain = (Path(file).read_bytes() if file else None for file in files)
        credentials = grpc.ssl_channel_credentials(roots, private, chain)
        return grpc.secure_channel(endpoint.address, credentials, options, compression)


def _answer(error: Any) -> Answer:
    code, details = error.code().name, error.details() or ""
    reason = f"gRPC {code}: {details[:200]!r}"
    if code != "UNAVAILABLE" and TOO_LARGE.search(details):
        return Answer("too large", reason)
    has_retry_info = any(key in _RETRY_INFO for key, _ in error.trailing_metadata() or ())
    retryable = code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and has_retry_info)
    return Answer("later" if retryable else "refused", reason)


class _Calls:
    """gRPC cannot prepare for a fork during a call, so a fork waits briefly for one to end."""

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
        try:
            cls.lock().release()
        except RuntimeError:  # The call did not end in time.
            pass


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_Calls.before_fork, after_in_parent=_Calls.after_fork)
