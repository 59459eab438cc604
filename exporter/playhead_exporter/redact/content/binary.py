"""Redacts binary data, including the JSON inside AWS event streams."""

import json
from base64 import b64decode, b64encode
from typing import Any, NamedTuple

from playhead_exporter.redact.content.event_stream import Frame, read_frames, write_frame
from playhead_exporter.redact.content.json_text import json_edits, parse_at
from playhead_exporter.redact.content.scanner import Scanner
from playhead_exporter.redact.edits import apply_edits


class _Payload(NamedTuple):
    text: str
    value: Any
    # Bedrock's InvokeModel wraps each of the model's events as {"bytes": base64}.
    wrapper: dict[str, Any] | None = None


def redact_binary(scanner: Scanner, data: bytes) -> bytes:
    frames, rest = read_frames(data)
    if not frames:
        return scanner.overwrite(data)
    payloads = [_read(frame.payload) for frame in frames]
    values = scanner.in_text().events([payload.value if payload else None for payload in payloads])
    redacted = [
        Frame(
            scanner.overwrite(frame.headers),
            _write(frame, payload, value) if payload else scanner.overwrite(frame.payload),
        )
        for frame, payload, value in zip(frames, payloads, values, strict=True)
    ]
    result = b"".join(map(write_frame, redacted)) + scanner.overwrite(rest)
    return data if result == data else result


def _read(payload: bytes) -> _Payload | None:
    outer = _parse(payload)
    if outer and isinstance(outer.value, dict) and outer.value.keys() - {"p"} == {"bytes"}:
        try:
            inner = _parse(b64decode(outer.value["bytes"], validate=True))
        except (TypeError, ValueError):
            return outer
        if inner:
            return inner._replace(wrapper=outer.value)
    return outer


def _parse(payload: bytes) -> _Payload | None:
    text = payload.decode("utf-8", "surrogateescape")
    parsed = parse_at(text, 0)
    return _Payload(text, parsed[0]) if parsed and not text[parsed[1] :].strip() else None


def _write(frame: Frame, payload: _Payload, value: Any) -> bytes:
    if value is payload.value:
        return frame.payload
    text = apply_edits(payload.text, json_edits(payload.text, 0, payload.value, value))
    data = text.encode("utf-8", "surrogateescape")
    if payload.wrapper is None:
        return data
    return json.dumps({**payload.wrapper, "bytes": b64encode(data).decode()}).encode()
