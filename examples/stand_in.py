"""A stand-in for a model: a script that speaks OpenAI's chat format, on loopback.

It takes cents for euros in its first conversation, and never again. It prints its base URL.
"""

import itertools
import json
from http.server import BaseHTTPRequestHandler, HTTPServer

amounts = itertools.chain([4000], itertools.repeat(40))


def reply_to(messages: list[dict]) -> dict:
    if messages[-1]["role"] == "tool":
        return {"content": f"Sorry about the lamp. {messages[-1]['content']}"}
    arguments = json.dumps({"order": "A-1042", "amount": next(amounts)})
    function = {"name": "refund", "arguments": arguments}
    return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": None, **reply_to(request["messages"])}
        reason = "tool_calls" if "tool_calls" in message else "stop"
        completion = {
            "id": "stand-in",
            "object": "chat.completion",
            "created": 0,
            "model": "stand-in",
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        }
        body = json.dumps(completion).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()
