"""A small threaded HTTP/1.1 server, which all of Playhead's servers share."""

from playhead_exporter.http_server.addresses import Address, listening_socket
from playhead_exporter.http_server.bodies import MAX_BODY
from playhead_exporter.http_server.messages import Request, RequestRefusedError, Response
from playhead_exporter.http_server.server import Server

__all__ = [
    "MAX_BODY",
    "Address",
    "Request",
    "RequestRefusedError",
    "Response",
    "Server",
    "listening_socket",
]
