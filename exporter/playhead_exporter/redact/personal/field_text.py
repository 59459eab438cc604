"""Finds fields in text that is not valid JSON: forms, reprs, truncated JSON and JSON in prose."""

import json
from collections.abc import Iterator
from urllib.parse import unquote_plus

from playhead_exporter.redact.paths import START, FieldPaths, PathState
from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.personal.escapes import unescaped

_Found = tuple[int, int, str]

_QUOTED = r""""(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?"""
_OPENING = Pattern(r"\{\s*+[\"']")
_TOKEN = Pattern(
    rf"\s*+(?:(?P<text>{_QUOTED})(?P<colon>\s*+:)?|(?P<number>-?\d[\d.eE+-]*+)"
    r"|(?P<open>[{\[(])|(?P<close>[}\])])|[,:=]|[\w.]++)"
)
_PARAMETER = Pattern(r"(?<![^?&])([\w.%\[\]-]++)=(?![\"'])([^&#\s\"<>]*+)")
_KEYWORD = Pattern(rf"(?<![\w.])([\w.]++)=({_QUOTED})")


def find_fields(paths: FieldPaths, text: str) -> Iterator[_Found]:
    """Yield (start, end, decoded value) for each value in `text` that one of the paths selects."""
    yield from _in_literals(paths, text)
    if "=" in text:
        for pair in _PARAMETER.re.finditer(text):
            if paths.covers(unquote_plus(pair[1])):
                yield *pair.span(2), unquote_plus(pair[2], errors="surrogateescape")
        for pair in _KEYWORD.re.finditer(text):
            if paths.covers(pair[1]):
                yield _unquoted(pair[2], pair.start(2))


def _in_literals(paths: FieldPaths, text: str) -> Iterator[_Found]:
    position = 0
    while opening := _OPENING.re.search(text, position):
        position = opening.start()
        enclosing: list[PathState] = []
        progress = START
        while token := _TOKEN.re.match(text, position):
            position = token.end()
            if token["open"]:
                enclosing.append(progress)
            elif token["close"]:
                progress = enclosing.pop()
                if not enclosing:
                    break
            elif token["colon"]:
                outer = enclosing[-1]
                progress = outer if () in outer else paths.into(outer, token["text"][1:-1])
            elif () in progress and token["text"]:
                yield _unquoted(token["text"], token.start("text"))
            elif () in progress and token["number"]:
                yield *token.span("number"), token["number"]


def _unquoted(literal: str, start: int) -> _Found:
    is_closed = len(literal) > 1 and literal[-1] == literal[0]
    written = literal[1:-1] if is_closed else literal[1:]
    value = written
    if "\\" in written:
        try:
            value = json.loads(f'"{written}"')
        except ValueError:
            value = unescaped(written)[0]
    return start + 1, start + 1 + len(written), value
