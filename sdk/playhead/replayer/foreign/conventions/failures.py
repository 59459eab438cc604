"""Extracts the error with which another tracer's span ended."""

from __future__ import annotations

import ast
import re

import playhead_semconv as semconv
from playhead.dialects.fields import as_text
from playhead.envelope.values import Json
from playhead_exporter.otlp import SpanData, StatusCode

_QUOTED = re.compile(r"""'[^'\\]*'|"[^"\\]*"|-?\d{1,18}""")
_NAMED = re.compile(r"<class '([\w.<>]+)'>|([\w.<>]+)")


def error_of(span: SpanData) -> Json:
    """Return the span's error in the form of a recorded exception, or None if it has none."""
    stated = as_text(span.attributes.get(semconv.ERROR_TYPE))
    if span.status_code != StatusCode.ERROR and not stated:
        return None
    event = next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
    found = _NAMED.fullmatch(as_text(event.get("exception.type")) or stated)
    full_name = (found[1] or found[2]) if found else "Exception"
    module, _, name = full_name.rpartition(".")
    message = as_text(event.get("exception.message")) or span.status_message
    message = message.removeprefix(f"{name}: ")
    argument: Json = message
    if name == "KeyError" and _QUOTED.fullmatch(message):
        try:
            argument = ast.literal_eval(message)  # Its message is the `repr` of its key.
        except (SyntaxError, ValueError):
            pass
    return {
        "type": full_name,
        "message": message,
        "traceback": as_text(event.get("exception.stacktrace")),
        "value": {
            "$type": "exception",
            "class": name,
            "$aside": {"module": module or "builtins"},
            "args": [argument] if message else [],
        },
    }
