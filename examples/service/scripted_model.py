"""A script that speaks OpenAI's chat format. Asked for a refund, it takes cents for euros."""

import json
from http.server import BaseHTTPRequestHandler


def reply_to(last: dict) -> dict:
    if last["role"] == "tool":
        return {"content": f"Sorry about the lamp. {last['content']}"}
    if "refund" not in last["content"].lower():
        return {"content": "How can I help?"}
    function = {"name": "refund", "arguments": json.dumps({"order": "A-1042", "amount": 4000})}
    return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


class ScriptedModel(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": None, **reply_to(request["messages"][-1])}
        reason = "tool_calls" if "tool_calls" in message else "stop"
        choice = {"index": 0, "message": message, "finish_reason": reason}
        completion = {"id": "scripted", "object": "chat.completion", "model": "scripted"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({**completion, "created": 0, "choices": [choice]}).encode())

    def log_message(self, *_: object) -> None:
        pass
