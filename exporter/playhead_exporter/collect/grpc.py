"""The server for OTLP over gRPC, with gRPC's standard health check."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import grpc

from playhead_exporter.collect.access import Access, Tls
from playhead_exporter.collect.receiver import MAX_REQUESTS, RETRY_INFO, Receiver, status_of
from playhead_exporter.errors import PlayheadError
from playhead_exporter.http_server import Address, RequestRefusedError
from playhead_exporter.http_server.addresses import listening_socket
from playhead_exporter.http_server.server import internal_error

_TRACES = "opentelemetry.proto.collector.trace.v1.TraceService"
_HEALTH = "grpc.health.v1.Health"
# grpc.health.v1.HealthCheckResponse has one field, which is not worth a dependency.
_SERVING, _NOT_SERVING = b"\x08\x01", b"\x08\x02"
# Seconds. A sender gives up by its own clock, just before the server's copy of the deadline.
_DEADLINE_SLACK = 0.05
_CODES = {code.value[0]: code for code in grpc.StatusCode}


class GrpcServer:
    """A gRPC server that passes export calls to `receiver`. It binds when it is created."""

    def __init__(self, address: Address, receiver: Receiver, access: Access) -> None:
        self._receiver, self._access = receiver, access
        # The spare threads answer that the queue is full. gRPC's own limit on calls answers with
        # a status that senders do not retry.
        self._threads = ThreadPoolExecutor(MAX_REQUESTS + 16, "playhead-grpc")
        traces: dict[str, Any] = {"Export": grpc.stream_unary_rpc_method_handler(self._export)}
        health: dict[str, Any] = {"Check": grpc.unary_unary_rpc_method_handler(self._check_health)}
        self._server = grpc.server(
            self._threads,
            handlers=[
                grpc.method_handlers_generic_handler(_TRACES, traces),
                grpc.method_handlers_generic_handler(_HEALTH, health),
            ],
            options=[
                ("grpc.max_receive_message_length", receiver.max_size),
                # By default a second server on this port would silently take half of the spans.
                ("grpc.so_reuseport", 0),
            ],
        )
        self.address = self._bind(address)
        self.url = f"{'https' if access.tls else 'http'}://{self.address}"

    def start(self) -> None:
        self._server.start()

    def stop(self, timeout: float) -> None:
        self._server.stop(timeout).wait()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _bind(self, address: Address) -> Address:
        # gRPC does not say why it cannot bind, and a plain socket does.
        listening_socket(address).close()
        resolved, tls = address.resolved(), self._access.tls
        try:
            if tls:
                port = self._server.add_secure_port(str(resolved), _credentials(tls))
            else:
                port = self._server.add_insecure_port(str(resolved))
        except RuntimeError as error:
            raise PlayheadError(
                f"Cannot listen for gRPC on {address}. Give another port"
                + (", or a TLS key that gRPC takes: RSA or P-256." if tls else ".")
            ) from error
        return Address(resolved.host, port)

    def _export(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        """Handle `Export`, as a stream, so that the message is read only after authorisation."""

        def read(limit: int) -> bytes:
            try:
                return next(requests)
            except (StopIteration, grpc.RpcError):
                # gRPC has answered by itself: the message is over the limit, or the sender left.
                # It does not say which, so only a deadline that has passed tells them apart.
                status, message = 413, f"No message of at most {limit} bytes came."
                if context.time_remaining() < _DEADLINE_SLACK:
                    status, message = 408, "The deadline passed before the message came."
                raise RequestRefusedError(status, message) from None

        try:
            metadata = dict(context.invocation_metadata())
            self._access.check_sender(str(metadata.get("authorization", "")))
            response = self._receiver.export(read, "protobuf")
        except RequestRefusedError as refusal:
            self._refuse(context, refusal)
        except Exception as error:  # gRPC would log its message, and send it back.
            self._refuse(context, internal_error(error))
        self._receiver.counters.add("requests_total", transport="grpc", status=200)
        return response.SerializeToString()

    def _refuse(self, context: grpc.ServicerContext, refusal: RequestRefusedError) -> NoReturn:
        self._receiver.counters.add("requests_total", transport="grpc", status=refusal.status)
        status = status_of(refusal)
        trailers = [("grpc-status-details-bin", status.SerializeToString())]
        if status.details:  # Python's exporter looks for it here.
            trailers.append(("google.rpc.retryinfo-bin", RETRY_INFO.SerializeToString()))
        context.set_trailing_metadata(tuple(trailers))
        context.abort(_CODES[status.code], status.message)

    def _check_health(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        return _NOT_SERVING if self._receiver.health_problem else _SERVING


def _credentials(tls: Tls) -> grpc.ServerCredentials:
    tls.context()  # Unlike gRPC, this says what is wrong with the files.
    return grpc.ssl_server_credentials(
        [(tls.key.read_bytes(), tls.certificate.read_bytes())],
        root_certificates=tls.client_ca.read_bytes() if tls.client_ca else None,
        require_client_auth=tls.client_ca is not None,
    )
