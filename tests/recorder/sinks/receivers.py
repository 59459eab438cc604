"""OTLP receivers on loopback, built on the protocol's own classes and none of Playhead's."""

import gzip
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

from playhead_exporter.otlp import spans_in_request
from tests.support.server import Reply, Server

LIMIT = 4 << 20
_UNPACK = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}


class Receiver:
    """`script` holds what to do with the next requests: "busy", "denied" or "partial"."""

    def __init__(self):
        self.bodies, self.headers, self.script = [], [], []

    @property
    def spans(self):
        return [span for body in self.bodies for span in spans_in_request(body, "protobuf")]

    @property
    def names(self):
        return sorted(span.name for span in self.spans)

    def named(self, name):
        (span,) = (span for span in self.spans if span.name == name)
        return span

    @property
    def environment(self):
        prefix = "OTEL_EXPORTER_OTLP"
        return {f"{prefix}_ENDPOINT": self.url, f"{prefix}_PROTOCOL": self.protocol}

    def _take(self, body, headers):
        action = self.script.pop(0) if self.script else None
        response = messages.ExportTraceServiceResponse()
        if action is None:
            self.bodies.append(body)
            self.headers.append({name.lower(): value for name, value in headers})
        elif action == "partial":
            response.partial_success.rejected_spans = 1
            response.partial_success.error_message = "too old"
        return action, response


class HttpReceiver(Receiver):
    protocol = "http/protobuf"

    def __init__(self, limit=LIMIT):
        super().__init__()
        self.limit, self.server = limit, Server(self._respond)
        self.url, self.stop = self.server.url, self.server.stop

    def _respond(self, request):
        body = _UNPACK[request.headers.get("Content-Encoding")](request.body)
        if len(body) > self.limit:
            return Reply(status=413)
        action, response = self._take(body, request.headers.items())
        return Reply(response.SerializeToString(), {"busy": 503, "denied": 401}.get(action, 200))


class GrpcReceiver(Receiver, service.TraceServiceServicer):
    """It has gRPC's own limit of 4 MiB."""

    protocol = "grpc"

    def __init__(self, credentials=None):
        super().__init__()
        self._server = grpc.server(ThreadPoolExecutor(2))
        service.add_TraceServiceServicer_to_server(self, self._server)
        if credentials:
            self.url = (
                f"https://127.0.0.1:{self._server.add_secure_port('127.0.0.1:0', credentials)}"
            )
        else:
            self.url = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def Export(self, request, context):
        action, response = self._take(request.SerializeToString(), context.invocation_metadata())
        codes = {"busy": grpc.StatusCode.UNAVAILABLE, "denied": grpc.StatusCode.UNAUTHENTICATED}
        if action in codes:
            context.abort(codes[action], action)
        return response

    def stop(self):
        self._server.stop(0).wait()


def dead_end(*, listening):
    """A socket that refuses connections, or takes them and never answers."""
    end = socket.socket()
    end.bind(("127.0.0.1", 0))
    if listening:
        end.listen()
    return end
