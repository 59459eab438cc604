"""The HTTP/1.1 server behind `playhead collect`, `serve` and `view`, built on cheroot.

Start at `server.Server`, which calls a function from `messages.Request` to `messages.Response`.
`addresses` parses and binds addresses, `bodies` reads a body within a size limit, and `engine` is
the only module that knows cheroot.
"""

from playhead_exporter.http_server.addresses import Address
from playhead_exporter.http_server.bodies import MAX_BODY
from playhead_exporter.http_server.messages import Request, RequestRefusedError, Response
from playhead_exporter.http_server.server import Server

__all__ = ["MAX_BODY", "Address", "Request", "RequestRefusedError", "Response", "Server"]
