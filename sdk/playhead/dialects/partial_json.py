"""JSON parsing that never raises, and keeps what comes before a cut or a flaw."""

import json
import math
import re

import msgspec.json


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


_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{},:"]', re.DOTALL)
# Half a sentence is worth keeping. Half a model name, an id or a number would be a wrong one.
_PROSE_KEY = re.compile(r'"(?:text|content|thinking|reasoning|reasoning_content)"\s*:\s*\Z')
_WHOLE_CHARACTERS = re.compile(r'"(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])*+')
_LONGEST_KEY = 64


def parse(text: str) -> object:
    """Return the value of a whole JSON text, or None."""
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return None


def parse_start(text: str) -> tuple[object, bool]:
    """Return as much of a JSON text as can be read, and whether that was all of it."""
    try:
        return _decode(text), True
    except json.JSONDecodeError as error:
        return parse(_closed(text, error.pos)), False
    except (ValueError, RecursionError):
        return None, False


def _closed(text: str, flaw: int) -> str:
    """Cut a text back to its last whole value before a flaw, and close what is open there."""
    closers: list[str] = []
    end = 0
    previous = ""
    for match in _TOKEN.finditer(text, 0, flaw):
        if match[0] == '"':
            # The flaw is inside this string, so the text is sound only up to its start.
            flaw = match.start()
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
    if _PROSE_KEY.search(text, max(0, flaw - _LONGEST_KEY), flaw) and (
        prose := _WHOLE_CHARACTERS.match(text, flaw)
    ):
        kept = text[: prose.end()] + '"'
    return kept + "".join(reversed(closers))
