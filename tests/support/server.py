"""A scriptable HTTP server on loopback."""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class HangUp(Exception):
    """Raise it from `respond`, or from a body's generator, to drop the connection there."""


@dataclass
class Request:
    method: str
    path: str
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    """`body` is bytes, text, a dict or list to send as JSON, or an iterator of chunks."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


def chat(content="Hello.", **message):
    """An OpenAI chat completion."""
    message = {"role": "assistant", "content": content, **message}
    reason = "tool_calls" if message.get("tool_calls") else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-4o-2024-08-06",
        "system_fingerprint": "fp_1",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14},
    }


def chat_event(content=None, finish_reason=None, usage=None):
    """One event of a streamed OpenAI chat completion."""
    delta = {} if content is None else {"role": "assistant", "content": content}
    event = {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "gpt-4o-2024-08-06",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
        "usage": usage,
    }
    return f"data: {json.dumps(event)}\n\n".encode()


def event_stream(chunks):
    return Reply(iter(chunks), headers={"Content-Type": "text/event-stream"})


class Server:
    def __init__(self, respond=lambda request: chat()):
        self.respond = respond
        self.requests = []
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner, self._http.connections = self, set()
        self.port = self._http.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True)
        self._thread.start()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._http.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class _Http(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        import sys

        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_GET(self):
        request = Request(self.command, self.path, self.headers, self._read_body())
        if len(request.body) < int(self.headers.get("Content-Length", 0)):
            self.close_connection = True  # The client gave up half-way.
            return
        self.server.owner.requests.append(request)
        try:
            reply = self.server.owner.respond(request)
            self._send(reply if isinstance(reply, Reply) else Reply(reply))
        except HangUp:
            self.close_connection = True

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_GET

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _send(self, reply):
        body, headers = reply.body, dict(reply.headers)
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        body = body.encode() if isinstance(body, str) else body
        if isinstance(body, bytes):
            headers.setdefault("Content-Length", len(body))
        else:
            headers["Transfer-Encoding"] = "chunked"
        self.send_response_only(reply.status)
        for name, value in headers.items():
            for each in value if isinstance(value, list) else [value]:
                self.send_header(name, str(each))
        self.end_headers()
        if self.command == "HEAD":
            return
        if isinstance(body, bytes):
            self.wfile.write(body)
            return
        for chunk in body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
