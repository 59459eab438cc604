"""Builds the results of `os.listdir` and `os.scandir` for a folder seen through the overlay."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any, Self


def listing(function: str, given: Any, found: Mapping[str, os.DirEntry[str]]) -> Any:
    """Return what `os.<function>(given)` would, if the folder held the entries `found`."""
    folder = "." if given is None else "" if isinstance(given, int) else os.fspath(given)
    names = [os.fsencode(name) if isinstance(folder, bytes) else name for name in found]
    if function == "listdir":
        return names
    pairs = zip(names, found.values(), strict=True)
    return _Scan(_Entry(name, os.path.join(folder, name), real) for name, real in pairs)  # type: ignore[arg-type]


class _Entry:
    def __init__(self, name: Any, path: Any, real: os.DirEntry[str]) -> None:
        self.name, self.path, self._real = name, path, real

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return os.DirEntry

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    # These use the hooked `os`, since a symlink may lead from the overlay to the disk, or back.
    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._real.path, follow_symlinks=follow_symlinks)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        if follow_symlinks and self._real.is_symlink():
            return os.path.isdir(self._real.path)
        return self._real.is_dir(follow_symlinks=False)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        if follow_symlinks and self._real.is_symlink():
            return os.path.isfile(self._real.path)
        return self._real.is_file(follow_symlinks=False)


class _Scan(Iterator[_Entry]):
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
