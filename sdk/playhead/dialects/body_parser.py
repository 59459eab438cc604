"""Extracts the JSON objects from a reply's body: plain JSON, an array, SSE or an AWS stream."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec.json

from playhead.dialects import event_stream
from playhead.dialects.fields import Object, as_objects
from playhead.dialects.partial_json import parse, parse_start

_EVENT_START = re.compile(r"\s*(?:data|event|id|retry)?:")
_JSON_START = re.compile(r"\s*[\[{]")


class ParsedBody(NamedTuple):
    objects: list[Object]
    streamed: bool
    # Whether the body marks its own end, with a closing bracket or a `[DONE]` event.
    ended: bool


def parse_body(content_type: str, body: bytes) -> ParsedBody:
    """Return the JSON objects in a body. Its format is sniffed, as proxies set wrong types."""
    if body.startswith(b"{"):
        try:
            return ParsedBody([msgspec.json.decode(body)], streamed=False, ended=True)
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass  # The lenient parsers below read as much of it as they can.
    if event_stream.is_event_stream(body):
        return ParsedBody(event_stream.events(body), streamed=True, ended=False)
    text = body.decode("utf-8", "replace").removeprefix("\ufeff")
    if _JSON_START.match(text):
        value, whole = parse_start(text)
        if isinstance(value, list):
            return ParsedBody(as_objects(value), streamed=True, ended=whole)
        return ParsedBody(as_objects([value]), streamed=False, ended=whole)
    label = content_type.lower()
    if "event-stream" in label or _EVENT_START.match(text):
        return _parse_sse(text)
    return ParsedBody([], streamed="eventstream" in label, ended=False)


def _parse_sse(text: str) -> ParsedBody:
    objects: list[Object] = []
    ended = False
    for name, lines in sse_events(text):
        value = parse("\n".join(lines))
        # Some servers leave out the blank line between events.
        values = [value] if value is not None else [parse(line) for line in lines]
        ended = ended or (value is None and lines[-1].strip() == "[DONE]")
        if name == "error" and not isinstance(value, dict):
            objects.append({"type": "error"})
        for event in as_objects(values):
            if name == "error" and "error" not in event:
                event = {"error": event, "type": "error"}
            elif name:
                event.setdefault("type", name)
            objects.append(event)
    return ParsedBody(objects, streamed=True, ended=ended)


def sse_events(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each event's name and data lines, the last one even if no blank line follows it."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    name = ""
    lines: list[str] = []
    # Not splitlines(), which also splits at U+2028 and others that JSON strings may hold.
    for line in text.split("\n"):
        if line.startswith("data:"):
            lines.append(line[5:].removeprefix(" "))
        elif line.startswith("event:"):
            name = line[6:].strip()
        elif line.startswith("{"):
            # Gemini reports a failure in mid-stream as bare JSON, over several lines.
            lines.append(line)
        elif line.startswith((" ", "}")) and lines:
            lines[-1] += line
        elif not line:
            if lines:
                yield name, lines
            name, lines = "", []
    if lines:
        yield name, lines
