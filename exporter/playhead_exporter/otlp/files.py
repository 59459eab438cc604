"""Reads and writes span files, and reads folders of them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import replacing
from playhead_exporter.otlp import json_file, proto_file, sources
from playhead_exporter.otlp.decompression import TruncatedFileError
from playhead_exporter.otlp.id_filter import IdFilter
from playhead_exporter.otlp.span_file import NotASpanFileError, SpanFileReader, starts_as_span_file
from playhead_exporter.otlp.spans import SpanData

_WRITERS: dict[str, Callable[[SpanData], bytes]] = {
    "otlp-json": json_file.write,
    "otlp-proto": proto_file.write,
}
_ADVICE = (
    f"Give a bundle, or spans from one of: {', '.join(each.name for each in sources.SOURCES)}. "
    "`playhead export` writes bundles, otlp-json and otlp-proto."
)
# The Collector puts the time, and lately the reason, before the extension.
_TIMESTAMP = re.compile(r"-(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3})(?:-[a-z]+)?")
# Other rotators add a number, and may compress.
_ROTATION_SUFFIX = re.compile(r"(\.\d+)?(\.gz|\.zst)?$")


def write_spans(spans: Iterable[SpanData], path: str | os.PathLike[str], format: str) -> None:
    """Write spans as `otlp-json` or `otlp-proto`. On failure, an existing file is unchanged."""
    if format not in _WRITERS:
        raise PlayheadError(f"There is no format {format!r}. Use {' or '.join(_WRITERS)}.")
    with replacing(Path(path)) as file:
        for span in spans:
            file.write(_WRITERS[format](span))


def is_span_file(path: str | os.PathLike[str]) -> bool:
    """Return whether this is a regular file that starts as a span file does."""
    return os.path.isfile(path) and starts_as_span_file(path)


def is_span_folder(path: str | os.PathLike[str]) -> bool:
    """Return whether this is a folder with a span file directly in it."""
    try:
        return any(map(starts_as_span_file, _visible_files(Path(path))))
    except OSError:
        return False


def read_spans(
    path: str | os.PathLike[str], *, containing: str | None = None
) -> Iterator[SpanData]:
    """Stream the spans of a file, or of a folder's files, oldest first.

    Formats are recognised by content. `containing` is a run or trace id in hex, or its prefix:
    batches that cannot hold it may be left out. A cut-off end gives a warning; other damage
    raises `PlayheadError`.
    """
    id_filter = IdFilter.of(containing)
    try:
        if os.path.isdir(path):
            yield from _read_folder(Path(path), id_filter)
        else:
            yield from _read_file(SpanFileReader(path, id_filter), alone=True)
    except NotASpanFileError as error:
        raise PlayheadError(f"{path} is {error}. {_ADVICE}") from error
    except OSError as error:
        raise PlayheadError(
            f"Cannot read {error.filename or path}: {error.strerror or error}. "
            "Check the path and its permissions."
        ) from error


def _read_folder(folder: Path, id_filter: IdFilter) -> Iterator[SpanData]:
    files = _visible_files(folder)
    known = set(filter(starts_as_span_file, files))
    if not known:
        raise NotASpanFileError("a folder with no span file directly in it")
    series = set(map(_unrotated_name, known))
    for path in files:
        # A file that is named like the others but does not start like them may be damaged.
        expected = _unrotated_name(path) in series
        if path in known or (expected and path.stat().st_size):
            reader = SpanFileReader(path, id_filter)
            try:
                yield from _read_file(reader, alone=False)
            except NotASpanFileError as error:
                if path not in known:
                    reader.warn(f"it is {error}, and was skipped.")


def _read_file(reader: SpanFileReader, *, alone: bool) -> Iterator[SpanData]:
    try:
        yield from reader.spans()
    except NotASpanFileError:
        raise
    except (ValueError, MemoryError) as error:
        if isinstance(error, TruncatedFileError) and (reader.batches_read or not alone):
            reader.warn(f"{error} and was skipped.")
            return
        cause = "a batch does not fit in memory" if isinstance(error, MemoryError) else error
        raise PlayheadError(
            f"Cannot read the span file {reader.path}: {cause}. Export or copy it again, or "
            "take that part out."
        ) from error


def _visible_files(folder: Path) -> list[Path]:
    """List non-hidden files, oldest first, by a timestamp in the name or else by mtime."""
    files = [path for path in folder.iterdir() if path.is_file() and path.name[0] != "."]
    return sorted(files, key=_age)


def _unrotated_name(path: Path) -> str:
    """Return the name that a file had before it was rotated."""
    return _ROTATION_SUFFIX.sub("", _TIMESTAMP.sub("", path.name))


def _age(path: Path) -> tuple[bool, str, int, str]:
    stamp = _TIMESTAMP.search(path.name)
    return not stamp, stamp[1] if stamp else "", path.stat().st_mtime_ns, path.name
