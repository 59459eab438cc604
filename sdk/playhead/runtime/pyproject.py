"""Reads `[tool.playhead]` from the `pyproject.toml` files at and above a folder."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from playhead_exporter.files import encoding_of

_TABLE = ("tool", "playhead")
_KEYWORDS = re.compile("playhead|redact", re.IGNORECASE)
_MAX_DEPTH = 5


def project_files(here: Path) -> Iterator[Path]:
    """Yield each `pyproject.toml` at and above `here`, nearest first, even a broken symlink."""
    for folder in (here, *here.parents):
        file = folder / "pyproject.toml"
        if os.path.isfile(file) or (os.path.islink(file) and not os.path.exists(file)):
            yield file


def read_table(file: Path) -> list[tuple[str, Any]] | None:
    """Return the keys and values of `[tool.playhead]`, or None if the file has no such table.

    Letter case is ignored, so a key may appear twice. Raises ValueError if the file is malformed,
    or has `redact` in a table that was evidently meant to be `[tool.playhead]`.
    """
    data = file.read_bytes()
    encoding = encoding_of(data)
    words = {word.lower() for word in _KEYWORDS.findall(data.decode(encoding, "replace"))}
    if not words:
        return None
    import tomllib

    try:
        document = tomllib.loads(data.decode(encoding))
    except ValueError as error:
        # Ignore a malformed file that does not mention Playhead.
        if "playhead" not in words:
            return None
        raise ValueError(f"cannot be read: {error}. Correct that file") from None
    pairs: list[tuple[str, Any]] | None = None
    for path, value in _members(document, ()):
        if tuple(map(str.lower, path)) == _TABLE:
            if not isinstance(value, dict):
                raise ValueError("cannot be read: tool.playhead is no table. Write [tool.playhead]")
            pairs = [*(pairs or ()), *((k.lower().replace("-", "_"), v) for k, v in value.items())]
        elif path[-1].lower() == "redact" and _is_misplaced(path[:-1], value):
            place = ".".join(path[:-1])
            raise ValueError(f"has `redact` under [{place}]. Move it to [tool.playhead]")
    return pairs


def _members(
    table: Mapping[str, Any], path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in table.items():
        yield (*path, key), value
        if isinstance(value, dict) and len(path) < _MAX_DEPTH:
            yield from _members(value, (*path, key))


def _is_misplaced(table: tuple[str, ...], value: Any) -> bool:
    """Return whether `redact` is in a misspelt table, such as `[tool.playhed]`, or a subtable."""
    names = tuple(map(str.lower, table))
    if names == _TABLE or isinstance(value, dict):  # A kept recording may be named "redact".
        return False
    return any(
        "playhead" in name or difflib.get_close_matches(name, ["playhead"], 1, 0.8)
        for name in names[:2]
    )
