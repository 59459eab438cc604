"""Lengths and digests of a span's payloads, by which a reader detects a truncated one."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256

import playhead_semconv as semconv
from playhead_exporter.otlp.spans import SpanData

# One checksum covers all events (the run's notes and checks), since a list with one for each could
# itself be long enough to be truncated.
_EVENTS = "events"
_ENTRY = re.compile(r'"([\w.]{1,99})":\[(\d{1,19}),"(\w{16})"')


def with_checksums(span: SpanData, names: Iterable[str]) -> SpanData:
    """Return the span with checksums of its events, and of the attributes in `names`."""
    checksums = {
        name: _checksum(data) for name in (*names, _EVENTS) if (data := _payload(span, name))
    }
    text = json.dumps(checksums, separators=(",", ":"))
    return replace(span, attributes={**span.attributes, semconv.CONTENT_CHECKS: text})


def read_checksums(span: SpanData) -> dict[str, tuple[int, str]]:
    """Return the length and digest that the span carries for each payload. Raises ValueError."""
    try:
        checksums = json.loads(span.attributes.get(semconv.CONTENT_CHECKS, "{}"))
        return {name: (int(size), str(digest)) for name, (size, digest) in checksums.items()}
    except (TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise ValueError(f"{semconv.CONTENT_CHECKS} is cut off or malformed") from None


def find_damage(span: SpanData) -> str | None:
    """Describe the first payload that does not match its checksum, or return None if all do."""
    try:
        checksums, parse_error = read_checksums(span), None
    except ValueError as error:  # What is left of it may still name a payload.
        entries = _ENTRY.findall(str(span.attributes[semconv.CONTENT_CHECKS]))
        checksums = {name: (int(size), hash) for name, size, hash in entries}
        parse_error = str(error)
    for name, (size, digest) in checksums.items():
        data = _payload(span, name)
        what = "the text of its notes and checks" if name == _EVENTS else name
        if not data:
            return f"{what} is missing"
        if len(data) < size:
            return f"{what} is cut off: it has {len(data):,} of its {size:,} bytes"
        if _checksum(data) != (size, digest):
            return f"{what} was changed after it was recorded"
    return parse_error


def _payload(span: SpanData, name: str) -> bytes:
    if name == _EVENTS:
        keys = semconv.REMARK_NAME, semconv.REMARK_VALUE
        text = "".join(str(event.attributes.get(key, "")) for event in span.events for key in keys)
    else:
        text = str(span.attributes.get(name, ""))
    return text.encode("utf-8", "backslashreplace")  # As the encoders spell a lone surrogate.


def _checksum(data: bytes) -> tuple[int, str]:
    return len(data), sha256(data).hexdigest()[:16]
