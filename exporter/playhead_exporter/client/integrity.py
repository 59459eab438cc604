"""A payload travels with its length and digest, so that one that was cut on the way is detected."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256

import playhead_semconv as semconv
from playhead_exporter.otlp.spans import SpanData

# One check stands for all notes and checks: a list of them could itself be long enough to be cut.
_EVENTS = "events"
_ENTRY = re.compile(r'"([\w.]{1,99})":\[(\d{1,19}),"(\w{16})"')


def with_checks(span: SpanData, names: Iterable[str]) -> SpanData:
    """The span, stating what the attributes `names` and its events hold now."""
    stated = {name: _check(data) for name in (*names, _EVENTS) if (data := _payload(span, name))}
    text = json.dumps(stated, separators=(",", ":"))
    return replace(span, attributes={**span.attributes, semconv.CONTENT_CHECKS: text})


def checked(span: SpanData) -> dict[str, tuple[int, str]]:
    """What the span states of its payloads. Raises `ValueError` if that cannot be read."""
    try:
        stated = json.loads(span.attributes.get(semconv.CONTENT_CHECKS, "{}"))
        return {name: (int(size), str(digest)) for name, (size, digest) in stated.items()}
    except (TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise ValueError(f"{semconv.CONTENT_CHECKS} is cut off or malformed") from None


def damage(span: SpanData) -> str | None:
    """Names a payload that is not as it was sent."""
    try:
        stated, otherwise = checked(span), None
    except ValueError as error:  # What is left of it may still name a payload.
        entries = _ENTRY.findall(str(span.attributes[semconv.CONTENT_CHECKS]))
        stated, otherwise = {name: (int(size), hash) for name, size, hash in entries}, str(error)
    for name, (size, digest) in stated.items():
        data = _payload(span, name)
        what = "the text of its notes and checks" if name == _EVENTS else name
        if not data:
            return f"{what} is missing"
        if len(data) < size:
            return f"{what} is cut off: it has {len(data):,} of its {size:,} bytes"
        if _check(data) != (size, digest):
            return f"{what} was changed after it was recorded"
    return otherwise


def _payload(span: SpanData, name: str) -> bytes:
    if name == _EVENTS:
        keys = semconv.REMARK_NAME, semconv.REMARK_VALUE
        text = "".join(str(event.attributes.get(key, "")) for event in span.events for key in keys)
    else:
        text = str(span.attributes.get(name, ""))
    return text.encode("utf-8", "backslashreplace")  # As the encoders spell a lone surrogate.


def _check(data: bytes) -> tuple[int, str]:
    return len(data), sha256(data).hexdigest()[:16]
