"""Providers that really misbehave. Nothing here uses Playhead's own writers."""

import json
from dataclasses import dataclass, replace

from tests.support.server import HangUp, Reply, event_stream

TEXT = "Let me look up that order for you."
ARGUMENTS = '{"order": "A-1042"}'
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


@dataclass(frozen=True)
class Answer:
    text: str = TEXT
    tool: str | None = None
    arguments: str = ARGUMENTS
    end: str = "done"


def _pieces(text):
    return [text[at : at + 5] for at in range(0, len(text), 5)]


class Chat:
    bad_arguments = '{"order": A-1042}'

    def _reason(self, answer):
        return "length" if answer.end == "limit" else "tool_calls" if answer.tool else "stop"

    def _body(self, kind, **choice):
        choices = [{"index": 0, "finish_reason": None, **choice}]
        return {"id": "c", "object": kind, "created": 1, "model": "m", "choices": choices}

    def whole(self, answer):
        message = {"role": "assistant", "content": None}
        message["refusal" if answer.end == "refused" else "content"] = answer.text or None
        if answer.tool:
            function = {"name": answer.tool, "arguments": answer.arguments}
            message["tool_calls"] = [{"id": "t", "type": "function", "function": function}]
        return self._body("chat.completion", message=message, finish_reason=self._reason(answer))

    def events(self, answer):
        field = "refusal" if answer.end == "refused" else "content"
        deltas = [{"role": "assistant"}, *({field: piece} for piece in _pieces(answer.text))]
        if answer.tool:
            calls = [{"id": "t", "type": "function", "function": {"name": answer.tool}}]
            calls[0]["function"]["arguments"] = ""
            calls += [{"function": {"arguments": piece}} for piece in _pieces(answer.arguments)]
            deltas += [{"tool_calls": [{"index": 0, **call}]} for call in calls]
        choices = [{"delta": delta} for delta in deltas]
        choices.append({"delta": {}, "finish_reason": self._reason(answer)})
        bodies = (self._body("chat.completion.chunk", **choice) for choice in choices)
        return [*(f"data: {json.dumps(body)}\n\n" for body in bodies), "data: [DONE]\n\n"]

    def error(self, status):
        code = "rate_limit_exceeded" if status == 429 else None
        return {"error": {"message": "No.", "type": "server_error", "param": None, "code": code}}


def _named(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


class Responses(Chat):
    def whole(self, answer):
        block = {"type": "output_text", "text": answer.text, "annotations": []}
        if answer.end == "refused":
            block = {"type": "refusal", "refusal": answer.text}
        message = {"type": "message", "id": "m", "role": "assistant", "content": [block]}
        call = {"type": "function_call", "call_id": "t", "name": answer.tool}
        output = [message] * bool(answer.text)
        output += [call | {"arguments": answer.arguments}] * bool(answer.tool)
        body = {"id": "r", "object": "response", "model": "m", "output": output}
        if answer.end == "limit":
            details = {"reason": "max_output_tokens"}
            return body | {"status": "incomplete", "incomplete_details": details}
        return body | {"status": "completed"}

    def events(self, answer):
        whole = self.whole(answer)
        begun = {"type": "response.created", "response": whole | {"output": []}}
        kind = "refusal" if answer.end == "refused" else "output_text"
        deltas = [{"type": f"response.{kind}.delta", "delta": p} for p in _pieces(answer.text)]
        return _named([begun, *deltas, {"type": f"response.{whole['status']}", "response": whole}])


class Messages:
    bad_arguments = '{"id": 1042}'

    def _message(self, content, reason):
        usage = {"input_tokens": 11, "output_tokens": 3}
        head = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": usage}
        return head | {"content": content, "stop_reason": reason}

    def _reason(self, answer):
        usual = "tool_use" if answer.tool else "end_turn"
        return {"limit": "max_tokens", "refused": "refusal"}.get(answer.end, usual)

    def whole(self, answer):
        content = [{"type": "text", "text": answer.text}] * bool(answer.text)
        if answer.tool:
            given = {} if answer.end == "limit" else json.loads(answer.arguments)
            content.append({"type": "tool_use", "id": "t", "name": answer.tool, "input": given})
        return self._message(content, self._reason(answer))

    def events(self, answer):
        blocks = [({"type": "text", "text": ""}, "text_delta", "text", answer.text)]
        blocks *= bool(answer.text)
        if answer.tool:
            call = {"type": "tool_use", "id": "t", "name": answer.tool, "input": {}}
            blocks.append((call, "input_json_delta", "partial_json", answer.arguments))
        events = [{"type": "message_start", "message": self._message([], None)}]
        for index, (block, kind, field, text) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            for piece in _pieces(text):
                delta = {"type": kind, field: piece}
                events.append({"type": "content_block_delta", "index": index, "delta": delta})
                events.append({"type": "ping"})
            events.append({"type": "content_block_stop", "index": index})
        ending = {"delta": {"stop_reason": self._reason(answer)}, "usage": {"output_tokens": 3}}
        return _named([*events, {"type": "message_delta", **ending}, {"type": "message_stop"}])

    def error(self, status):
        kind = "rate_limit_error" if status == 429 else "api_error"
        return {"type": "error", "error": {"type": kind, "message": "No."}}


def reply(provider, answer, streamed):
    if streamed:
        return event_stream(event.encode() for event in provider.events(answer))
    return Reply(provider.whole(answer))


def misbehave(provider, fault, usual, streamed, stall):
    """What a provider does in place of its `usual` answer. `stall` holds the reply back."""
    if fault == "timeout":
        stall()
        raise HangUp
    if fault in ("rate_limit", "server_error"):
        status = 429 if fault == "rate_limit" else 500
        return Reply(provider.error(status), status)
    if fault == "connection_lost":
        return event_stream(hanging_up(event.encode() for event in provider.events(usual)[:3]))
    if fault == "invalid_json" and streamed:
        events = provider.events(usual)
        events[2] = events[2].replace("data: {", "data: {oops ")
        return event_stream(event.encode() for event in events)
    if fault == "invalid_json":
        return Reply('{"id": oops', headers={"Content-Type": "application/json"})
    cut = {"arguments": ARGUMENTS[:7]} if usual.tool else {"text": TEXT[:9]}
    answers = {
        "refusal": Answer("No.", end="refused"),
        "truncated": replace(usual, **cut, end="limit"),
        "unknown_tool": Answer("", "teleport"),
        "invalid_arguments": Answer("", "find", provider.bad_arguments),
    }
    return reply(provider, answers[fault], streamed)


def hanging_up(chunks):
    yield from chunks
    raise HangUp
