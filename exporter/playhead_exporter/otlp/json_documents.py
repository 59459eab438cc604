"""The JSON documents of a text file, whether each has one line or many."""

import codecs
import io
import json
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO

from playhead_exporter.log.records import MAX_BODY
from playhead_exporter.log.text import encoding_of

# Escapes make JSON longer than the span that it describes.
MAX_DOCUMENT = 2 * MAX_BODY


def documents(file: BinaryIO, name: str) -> Iterator[tuple[int, Any]]:
    """Yield each document with the number of its first line. Raises ValueError."""
    encoding = encoding_of(file.read(4))
    file.seek(0)
    with io.TextIOWrapper(file, encoding, errors="playhead.cut-off") as text:
        lines = _lines(text)
        whole = 0
        for number, line in lines:
            if not line.strip():
                continue
            try:
                document = _parse(line, number)
            except json.JSONDecodeError as error:
                if not whole:
                    yield number, _parse_rest(line, number, lines)
                elif any(rest.strip() for _, rest in lines):
                    raise ValueError(f"line {number} is not JSON ({error.msg})") from error
                else:
                    warnings.warn(
                        f"{name}: line {number} is cut off and was skipped.", stacklevel=4
                    )
                return
            whole += 1
            yield number, document


def _lines(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_DOCUMENT + 1), ""), 1):
        if len(line) > MAX_DOCUMENT:
            raise ValueError(f"line {number} is longer than {MAX_DOCUMENT >> 20} MiB")
        yield number, line


def _parse(text: str, number: int) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError(f"line {number} is nested too deeply") from None


def _parse_rest(first: str, number: int, lines: Iterator[tuple[int, str]]) -> Any:
    text = io.StringIO()
    text.write(first)
    for _, line in lines:
        text.write(line)
        if text.tell() > MAX_DOCUMENT:
            raise ValueError(f"its document is longer than {MAX_DOCUMENT >> 20} MiB")
    try:
        return _parse(text.getvalue(), number)
    except json.JSONDecodeError as error:
        line_number = number + error.lineno - 1
        raise ValueError(f"line {line_number} is cut off or not JSON ({error.msg})") from error


def _drop_cut_character(error: UnicodeError) -> tuple[str, int]:
    # A writer that is killed can stop inside a character. Bad bytes elsewhere remain errors.
    if isinstance(error, UnicodeDecodeError) and error.reason in (
        "unexpected end of data",
        "truncated data",
    ):
        return "", error.end
    raise error


codecs.register_error("playhead.cut-off", _drop_cut_character)
