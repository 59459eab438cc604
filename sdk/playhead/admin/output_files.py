"""Checks a command's output file, so that a mistyped name does not overwrite something else."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from playhead_exporter import log as signed_log
from playhead_exporter import otlp
from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import is_stream

_HEAD_BYTES = 16 << 10


class FileKind(NamedTuple):
    """A kind of output file, and a function that recognises an existing file of that kind."""

    name: str
    """The name for messages, with its article, as in `a bundle`."""
    recognises: Callable[[Path], bool]

    @classmethod
    def starting_with(cls, name: str, pattern: bytes) -> FileKind:
        def recognises(path: Path) -> bool:
            with path.open("rb") as file:
                return re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL) is not None

        return cls(name, recognises)


BUNDLE = FileKind("a bundle", signed_log.is_bundle)
SPANS = FileKind("a span file", otlp.is_span_file)


def require_same_kind(target: Path, kind: FileKind, *, force: bool) -> None:
    """Raise unless `force` is set, or `target` is new, empty, a pipe or device, or of `kind`."""
    if force or is_stream(target) or not target.is_file() or not target.stat().st_size:
        return
    try:
        if kind.recognises(target):
            return
        what = "a signed recording" if signed_log.is_bundle(target) else f"not {kind.name}"
    except OSError:
        what = "not readable"
    raise PlayheadError(
        f"{target} exists and is {what}, so it is not overwritten. Name another file, or pass "
        "--force to replace it."
    )
