"""Span files. A new source is one module and one row of `_READERS`."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.atomic import replacing
from playhead_exporter.otlp import json_file, proto_file
from playhead_exporter.otlp.spans import SpanData

# Given the start of a file, the first function says whether the second can read it. A reader
# raises ValueError with the place and the cause.
_READERS: dict[
    str, tuple[Callable[[bytes], bool], Callable[[BinaryIO, str], Iterator[SpanData]]]
] = {
    "otlp-proto": (proto_file.recognises, proto_file.read),
    "otlp-json": (json_file.recognises, json_file.read),
}
_WRITERS: dict[str, Callable[[SpanData], bytes]] = {
    "otlp-json": json_file.write,
    "otlp-proto": proto_file.write,
}
_HEAD = 64 * 1024


def write_spans(spans: Iterable[SpanData], path: str | os.PathLike[str], format: str) -> None:
    """Write `otlp-json` or `otlp-proto`. On failure, an earlier file stays as it was."""
    if format not in _WRITERS:
        raise PlayheadError(f"There is no format {format!r}. Use {' or '.join(_WRITERS)}.")
    with replacing(Path(path)) as file:
        for span in spans:
            file.write(_WRITERS[format](span))


def read_spans(path: str | os.PathLike[str]) -> Iterator[SpanData]:
    """Stream the spans of a file, whose format is recognised by its content."""
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD)
            file.seek(0)
            for recognises, read in _READERS.values():
                if recognises(head):
                    yield from read(file, os.fspath(path))
                    return
    except OSError as error:
        raise PlayheadError(
            f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
        ) from error
    except ValueError as error:
        raise PlayheadError(
            f"Cannot read the span file {path}: {error}. Export or copy it again."
        ) from error
    raise PlayheadError(
        f"{path} is {'not a span file' if head else 'empty'}. Give a bundle, or spans as "
        f"{' or '.join(_READERS)}; `playhead export` writes these."
    )
