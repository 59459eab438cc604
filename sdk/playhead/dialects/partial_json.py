"""JSON parsing that never raises, and can recover the start of a truncated or invalid text."""

import json
import math
import re

import msgspec.json

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{},:"]', re.DOTALL)
# Truncated prose is worth keeping. A truncated model name, id or number would be a wrong value.
_PROSE_KEY = re.compile(r'"(?:text|content|thinking|reasoning|reasoning_content)"\s*:\s*\Z')
_WHOLE_CHARACTERS = re.compile(r'"(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])*+')
_MAX_KEY_LENGTH = 64


def _finite(literal: str) -> float | None:
    # NaN and infinity could not be written out as JSON again.
    number = float(literal)
    return number if math.isfinite(number) else None


_decode_leniently = json.JSONDecoder(
    parse_float=_finite, parse_constant=_finite, strict=False
).decode


def _decode(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError):  # Servers also send NaN, and line breaks in strings.
        return _decode_leniently(text)


def parse(text: str) -> object:
    """Return the value of a JSON text, or None if it is not valid."""
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return None


def parse_start(text: str) -> tuple[object, bool]:
    """Return as much of a JSON text as can be read, and whether that was all of it."""
    try:
        return _decode(text), True
    except json.JSONDecodeError as error:
        return parse(_close_truncated(text, error.pos)), False
    except (ValueError, RecursionError):
        return None, False


def _close_truncated(text: str, error_at: int) -> str:
    """Cut a text back to the last whole value before `error_at`, and close its open brackets."""
    closers: list[str] = []
    end = 0
    previous = ""
    for match in _TOKEN.finditer(text, 0, error_at):
        if match[0] == '"':
            # The error is inside this string, so the text is valid only up to its start.
            error_at = match.start()
            break
        token = text[match.start()]
        if token in "[{":
            closers.append("]" if token == "[" else "}")
            end = match.end()
        elif token in "]}":
            del closers[-1:]
            end = match.end()
        elif token == ",":
            end = match.start()
        elif token == '"' and (previous == ":" or closers[-1:] == ["]"]):
            end = match.end()
        previous = token
    kept = text[:end]
    if _PROSE_KEY.search(text, max(0, error_at - _MAX_KEY_LENGTH), error_at) and (
        prose := _WHOLE_CHARACTERS.match(text, error_at)
    ):
        kept = text[: prose.end()] + '"'
    return kept + "".join(reversed(closers))
