"""Edits `pyproject.toml` for `keep`, and writes several files as one transaction."""

import contextlib
import stat
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import encoding_of, replacing


def write_all(files: Mapping[Path, bytes]) -> None:
    """Write all of the files, or restore their previous state if any write fails."""
    with contextlib.ExitStack() as undo:
        for path, data in files.items():
            for folder in reversed(path.parents):
                if not folder.exists():
                    folder.mkdir(exist_ok=True)
                    undo.callback(_remove_if_empty, folder)
            before = path.read_bytes() if path.exists() else None
            _write(path, data)
            undo.callback(path.unlink) if before is None else undo.callback(_write, path, before)
        undo.pop_all()


def _write(path: Path, data: bytes) -> None:
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o666
    with replacing(path, mode) as file:
        file.write(data)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def with_options(file: Path, name: str, changes: Mapping[str, Any]) -> bytes:
    """Return a `pyproject.toml` with the options of recording `name` changed. None removes one."""
    import tomlkit

    data = file.read_bytes() if file.exists() else b""
    encoding = encoding_of(data)
    keys = ("tool", "playhead", "recordings", name)
    try:
        text = data.decode(encoding)
        expected = tomllib.loads(text)
        is_new = name not in expected.get("tool", {}).get("playhead", {}).get("recordings", {})
        _change(expected, keys, changes)
        newline = "\r\n" if "\r\n" in text else "\n"
        if is_new:  # Append the table, so that it cannot split a comment from its line.
            options = {key: value for key, value in changes.items() if value is not None}
            table = tomlkit.dumps({"tool": {"playhead": {"recordings": {name: options}}}})
            gap = "" if not text else newline if text.endswith("\n") else newline * 2
            appended = text + gap + table.replace("\n", newline)
            with contextlib.suppress(ValueError):  # An inline table cannot be extended this way.
                if tomllib.loads(appended) == expected:
                    return appended.encode(encoding)
        _change(document := tomlkit.parse(text), keys, changes)
        if tomllib.loads(edited := document.as_string()) == expected:
            return edited.encode(encoding)
        cause = "its layout would not survive"
    except (ValueError, TypeError, AttributeError) as error:
        cause = str(error)
    raise PlayheadError(
        f"{file} cannot be edited: {cause}. Correct that file, or give [tool.playhead] a table of "
        "its own."
    )


def _change(table: Any, keys: tuple[str, ...], changes: Mapping[str, Any]) -> None:
    for key in keys:
        if key not in table:
            table[key] = {}
        table = table[key]
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        elif table.get(key) != value:
            table[key] = value
