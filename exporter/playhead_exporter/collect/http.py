"""The server for OTLP over HTTP, with the routes for health and metrics."""

from collections.abc import Mapping

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message

from playhead_exporter.collect import metrics
from playhead_exporter.collect.access import Access
from playhead_exporter.collect.receiver import Encoding, Receiver, status_of
from playhead_exporter.http_server import Address, Request, RequestRefusedError, Response, Server

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_ENCODINGS: dict[str, Encoding] = {
    _PROTOBUF: "protobuf",
    "application/protobuf": "protobuf",
    _JSON: "json",
}
_TRACES = "/v1/traces"
_HEALTH = ("/healthz", "/health")


def http_server(address: Address, receiver: Receiver, access: Access) -> Server:
    """Return a server, bound but not started, that passes export requests to `receiver`."""

    def handle(request: Request) -> Response:
        if request.path in _HEALTH:
            _require_method(request, "GET", "HEAD")
            problem = receiver.health_problem
            return Response(503, f"{problem}\n".encode()) if problem else Response(200, b"ok\n")
        access.check_sender(request.headers.get("authorization", ""))
        if request.path == "/metrics":
            _require_method(request, "GET", "HEAD")
            return Response(200, receiver.metrics().encode(), metrics.CONTENT_TYPE)
        if request.path != _TRACES:
            raise RequestRefusedError(
                404, f"This server takes only traces. Send them to {_TRACES}."
            )
        _require_method(request, "POST")
        if request.media_type not in _ENCODINGS:
            raise RequestRefusedError(415, f"The content type must be {_PROTOBUF} or {_JSON}.")
        response = receiver.export(request.read, _ENCODINGS[request.media_type])
        return reply(request, 200, response, {})

    def refuse(request: Request, refusal: RequestRefusedError) -> Response:
        return reply(request, refusal.status, status_of(refusal), refusal.headers)

    def reply(request: Request, status: int, body: Message, head: Mapping[str, str]) -> Response:
        if request.path == _TRACES:
            receiver.counters.add("requests_total", transport="http", status=status)
        if _ENCODINGS.get(request.media_type) == "protobuf":
            return Response(status, body.SerializeToString(), request.media_type, head)
        return Response(status, MessageToJson(body, indent=None).encode(), _JSON, head)

    tls = access.tls.context() if access.tls else None
    return Server(address, handle, refuse=refuse, tls=tls, hosts=access.hosts)


def _require_method(request: Request, *methods: str) -> None:
    if request.method not in methods:
        raise RequestRefusedError(
            405, f"{request.path} takes {methods[0]}.", {"Allow": ", ".join(methods)}
        )
