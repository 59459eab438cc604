"""Where a project keeps its recordings, and under which names."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from playhead.runtime.kept_options import SUFFIX

_PLAIN = re.compile(r"\w([\w.-]{0,118}\w)?", re.ASCII)
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def project_root(start: Path) -> Path | None:
    """The nearest folder with a `pyproject.toml` or a `.git`. A home folder is no project."""
    for folder in (start, *start.parents):
        if folder != start and str(folder) == os.path.expanduser("~"):
            break
        if os.path.isfile(folder / "pyproject.toml") or os.path.exists(folder / ".git"):
            return folder
    return None


def file_stem(name: str) -> str:
    """A name that any file system takes. An odd one gets a hash, so that no two become one."""
    name = name.removesuffix(SUFFIX)
    if _PLAIN.fullmatch(name) and not _RESERVED.fullmatch(name):
        return name
    readable = re.sub(r"[^\w.]+|\.\.+", "-", name, flags=re.ASCII)[:80].strip(".-")
    mark = hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()[:10]
    return f"{readable}-{mark}" if readable and not _RESERVED.fullmatch(readable) else mark
