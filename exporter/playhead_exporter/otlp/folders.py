"""Which files of a folder hold spans, and in what order they were written."""

import re
from pathlib import Path

from playhead_exporter.otlp.span_file import recognises

# The Collector puts the time, and lately the reason, before the extension.
_STAMP = re.compile(r"-(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3})(?:-[a-z]+)?")
# Other rotators add a number, and may compress.
_ENDING = re.compile(r"(\.\d+)?(\.gz|\.zst)?$")


def visible_files(folder: Path) -> list[Path]:
    """Oldest first. A time in the name comes before that of the file, which copying changes."""
    files = [path for path in folder.iterdir() if path.is_file() and path.name[0] != "."]
    return sorted(files, key=_age)


def holds_spans(path: Path) -> bool:
    try:
        return recognises(path)
    except OSError:
        return False


def series_of(path: Path) -> str:
    """The name that a file had before it was rotated."""
    return _ENDING.sub("", _STAMP.sub("", path.name))


def _age(path: Path) -> tuple[bool, str, int, str]:
    stamp = _STAMP.search(path.name)
    return not stamp, stamp[1] if stamp else "", path.stat().st_mtime_ns, path.name
