"""Streams the JSON documents of a file, on one line each or pretty-printed, with size limits."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, BinaryIO

from playhead_exporter.files import encoding_of
from playhead_exporter.otlp.decompression import CHUNK, TruncatedFileError, chunks_of, stream_of
from playhead_exporter.otlp.id_filter import IdFilter

# Parsed, a value takes about 70 bytes, however short its text is.
MAX_VALUES = 16_000_000

_DECODER = json.JSONDecoder()
# Files that were joined have a byte-order mark at each joint.
_SPACE = re.compile("[ \t\r\n\ufeff]*")
_OPENING_LINE = re.compile(r"[{\[][ \t\r]*\n")
_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[,\[{]')
_PART_OF_A_WORD = re.compile(r"[\w.+\\-]{0,12}")
# After a crash, a file system may leave zeros where the last write was to go.
_PADDING = " \t\r\n\0"


def text_of(head: bytes) -> str:
    return head.decode(encoding_of(head), "ignore").lstrip(" \t\r\n\ufeff")


def starts_as_json(head: bytes) -> bool:
    return text_of(head).startswith(("{", "["))


def parse(data: bytes) -> Any:
    """Parse one whole document. Raises ValueError."""
    text = data.decode(encoding_of(data))
    _check_values(text, "it")
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


class Documents:
    """Iterates over a stream's documents, each with a location like "line 3". Raises ValueError.

    `head` is the stream's start, and `limit` the most bytes in a document. A line that `id_filter`
    rules out yields `{}`. With `on_other_line`, a document must open with `{` on a line of its own,
    and every line between documents is reported to that callback.
    """

    def __init__(
        self,
        head: bytes,
        stream: BinaryIO,
        limit: int,
        id_filter: IdFilter,
        on_other_line: Callable[[str], None] | None = None,
    ) -> None:
        if (encoding := encoding_of(head)).startswith("utf-16"):
            decode = codecs.getincrementaldecoder(encoding)().decode
            stream = stream_of(decode(chunk).encode() for chunk in chunks_of(stream))
        self._stream, self._limit = stream, limit
        self._id_filter, self._on_other_line = id_filter, on_other_line
        # The buffered whole lines, the parse position in them, and that position's line number.
        self._text, self._at, self._line = "", 0, 1
        self._one_a_line = False

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        while data := self._read_line():
            if self._id_filter.rules_out_line(data):
                yield f"line {self._line}", {}
                self._line, self._one_a_line = self._line + 1, True
                continue
            self._extend(data)
            if data.isspace():
                self._skip_blank_lines()
            while self._skip_space():
                yield from self._next()

    def _next(self) -> Iterator[tuple[str, Any]]:
        line = self._line
        opens = _OPENING_LINE.match(self._text, self._at)
        if self._on_other_line and not (opens and opens[0][0] == "{"):
            self._on_other_line(f"line {line}")
            self._move_to(self._line_end(self._at))
            return
        # With one document a line, a truncated line must not swallow the next one.
        may_continue = bool(opens) or not self._one_a_line
        while True:
            try:
                document, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if may_continue and error.pos >= len(self._text) and self._read_more():
                    continue
                raise self._syntax_error(error, may_continue) from error
            except RecursionError:
                raise ValueError(f"line {line} is nested too deeply") from None
            except ValueError:
                raise ValueError(f"line {line} has a number of thousands of digits") from None
            self._move_to(end)
            self._one_a_line = self._line == line
            yield f"line {line}", document
            return

    def _syntax_error(self, error: json.JSONDecodeError, may_continue: bool) -> ValueError:
        """Return a TruncatedFileError if the file merely ends here, else a plain ValueError."""
        start = self._line
        position = error.pos if may_continue else self._at
        line = start + self._text.count("\n", self._at, min(position, len(self._text) - 1))
        document = f" (of the document from line {start})" if line > start else ""
        ends_there = error.msg.startswith("Unterminated") or _PART_OF_A_WORD.fullmatch(
            self._text[error.pos :].rstrip(_PADDING)
        )
        if (
            not ends_there
            or self._text[self._line_end(position) :].strip(_PADDING)
            or any(chunk.strip(_PADDING.encode()) for chunk in chunks_of(self._stream))
        ):
            return ValueError(f"line {line}{document} is not JSON ({error.msg})")
        return TruncatedFileError(f"line {line}{document} is cut off")

    def _line_end(self, position: int) -> int:
        return self._text.find("\n", position) + 1 or len(self._text)

    def _read_line(self) -> bytes:
        data = self._stream.readline(self._limit + 1)
        if len(data) > self._limit:
            raise ValueError(f"line {self._line} is longer than {self._limit >> 20} MiB")
        return data

    def _read_more(self) -> bool:
        # Doubling keeps the work of all the attempts within twice that of the last.
        held = len(self._text) - self._at
        data = self._stream.read(max(min(max(held, CHUNK), self._limit - held), 1))
        data += self._read_line()
        if data and held >= self._limit:
            mebibytes = self._limit >> 20
            raise ValueError(f"the document at line {self._line} is longer than {mebibytes} MiB")
        self._extend(data)
        return bool(data)

    def _extend(self, data: bytes) -> None:
        held = self._text[self._at :]
        try:
            # Not final, since a writer that is killed can stop inside a character.
            text, _ = codecs.utf_8_decode(data, "strict", False)
        except UnicodeDecodeError as error:
            line = self._line + held.count("\n") + data.count(b"\n", 0, error.start)
            if self._stream.read(1) or error.end < len(data.rstrip(_PADDING.encode())):
                raise ValueError(f"line {line} is not UTF-8") from error
            text = data[: error.start].decode()
        self._text, self._at = held + text, 0
        _check_values(self._text, f"the document at line {self._line}")

    def _skip_blank_lines(self) -> None:
        peek = self._stream.peek  # type: ignore[attr-defined]
        while (ahead := peek())[:1].isspace():
            self._line += self._stream.read(len(ahead) - len(ahead.lstrip())).count(b"\n")

    def _skip_space(self) -> bool:
        space = _SPACE.match(self._text, self._at)
        assert space
        self._move_to(space.end())
        return self._at < len(self._text)

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position


def _check_values(text: str, what: str) -> None:
    if len(text) > MAX_VALUES and next(islice(_VALUE.finditer(text), MAX_VALUES, None), None):
        raise ValueError(f"{what} holds over {MAX_VALUES:,} values")
