"""Which files of a folder hold spans, and in what order they were written."""

import re
from pathlib import Path

# The Collector puts the time, and lately the reason, before the extension.
_TIMESTAMP = re.compile(r"-(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3})(?:-[a-z]+)?")
# Other rotators add a number, and may compress.
_ROTATION_SUFFIX = re.compile(r"(\.\d+)?(\.gz|\.zst)?$")


def visible_files(folder: Path) -> list[Path]:
    """List the files, oldest first: by any time in the name, since copying changes the mtime."""
    files = [path for path in folder.iterdir() if path.is_file() and path.name[0] != "."]
    return sorted(files, key=_age)


def unrotated_name(path: Path) -> str:
    """Return the name that a file had before it was rotated."""
    return _ROTATION_SUFFIX.sub("", _TIMESTAMP.sub("", path.name))


def _age(path: Path) -> tuple[bool, str, int, str]:
    stamp = _TIMESTAMP.search(path.name)
    return not stamp, stamp[1] if stamp else "", path.stat().st_mtime_ns, path.name
