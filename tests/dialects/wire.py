"""Small bodies in each provider's framing, and short ways to read them."""

import json
import struct
import zlib

from playhead.dialects import by_name, read_prompt, read_reply, read_request


def sse(*events):
    lines = (event if isinstance(event, str) else json.dumps(event) for event in events)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def aws_message(name, payload, *, header=":event-type", extra_headers=b""):
    headers = extra_headers + bytes([len(header)]) + header.encode()
    headers += struct.pack(">BH", 7, len(name)) + name.encode()
    data = json.dumps(payload).encode()
    message = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + data
    return message + struct.pack(">I", zlib.crc32(message))


def aws_stream(*events):
    return b"".join(aws_message(*item) for event in events for item in event.items())


def chunk(finish_reason=None, index=0, **delta):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish_reason}]}


def reply(dialect, body, status=200, content_type=""):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return read_reply(by_name(dialect), status, content_type, data)


def reply_parts(dialect, body):
    (message,) = reply(dialect, body).messages
    return message["parts"]


def prompt(dialect, **body):
    return read_prompt(by_name(dialect), body)


def settings(dialect, path, **body):
    return under("gen_ai.request.", read_request(by_name(dialect), path, body, "localhost"))


def usage(result):
    return under("gen_ai.usage.", result)


def under(prefix, result):
    items = result.attributes.items()
    return {name.removeprefix(prefix): value for name, value in items if name.startswith(prefix)}


def text(content):
    return {"type": "text", "content": content}


def reasoning(content):
    return {"type": "reasoning", "content": content}


def call(call_id, name, arguments, **more):
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments, **more}


def result(call_id, response):
    return {"type": "tool_call_response", "id": call_id, "response": response}


def blob(modality, mime_type, content):
    return {"type": "blob", "modality": modality, "mime_type": mime_type, "content": content}
