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


def is_span_folder(path: str | os.PathLike[str]) -> bool:
    """Whether a folder has a span file directly in it."""
    return os.path.isdir(path) and bool(_span_files(Path(path)))


def read_spans(
    path: str | os.PathLike[str], *, containing: str | None = None
) -> Iterator[SpanData]:
    """Stream the spans of a file or a folder, whose formats are recognised by their content."""
    for file in _span_files(Path(path)) if os.path.isdir(path) else [path]:
        yield from _read_file(file)


def _span_files(folder: Path) -> list[Path]:
    found = []
    for path in sorted(folder.iterdir()):
        if path.is_file() and not path.name.startswith("."):
            with open(path, "rb") as file:
                head = file.read(_HEAD)
            if any(recognises(head) for recognises, _ in _READERS.values()):
                found.append(path)
    return found


def _read_file(path: str | os.PathLike[str]) -> Iterator[SpanData]:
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
