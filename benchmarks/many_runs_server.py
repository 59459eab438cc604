"""A model that never gives the same answer twice. It prints its port, and serves until ended."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        id = os.urandom(12).hex()
        words = [f"Case {id[:8]} ", "is open. ", request["messages"][-1]["content"][:200]]
        reply = {"id": f"chatcmpl-{id}", "model": request["model"]}
        if request["stream"]:
            events = [{**reply, "choices": [{"index": 0, "delta": {"content": w}}]} for w in words]
            kind = "text/event-stream"
            body = "".join(f"data: {each}\n\n" for each in [*map(json.dumps, events), "[DONE]"])
        else:
            message = {"role": "assistant", "content": "".join(words)}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            kind, body = "application/json", json.dumps({**reply, "choices": [choice]})
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.send_header("x-request-id", f"req_{id}")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
