"""Finds the files that a call to Polars, PyArrow or LanceDB will write, from its arguments."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from playhead.boundary.call_checks import CallArguments
from playhead.integrations.drivers.targets import Host, Locate, Target, path_targets


def argument(position: int, *names: str) -> Locate:
    """Return a function that finds a call's output path, passed at `position` or by keyword."""
    return lambda call: path_targets(call.get(position, *names))


def polars_sink(call: CallArguments) -> list[Target]:
    path = call.get(1, "path", "target")
    if type(path).__name__.startswith("Partition"):
        path = getattr(path, "_base_path", None) or path._pl_partition_by.base_path
    return path_targets(path)


def arrow(filesystem: Any, *paths: Any) -> Iterator[Target]:
    kind = "local" if filesystem is None else getattr(filesystem, "type_name", "py::")
    if kind == "subtree":
        whole = [os.path.join(filesystem.base_path, os.fspath(each)) for each in paths]
        yield from arrow(filesystem.base_fs, *whole)
    elif kind == "local":
        for path in paths:
            yield from path_targets(path)
    elif kind != "mock" and not kind.startswith("py::"):  # Other hooks see Python's own I/O.
        yield Host(kind)


def arrow_argument(position: int, name: str, filesystem: str = "filesystem") -> Locate:
    return lambda call: arrow(call.get(None, filesystem), call.get(position, name))


def arrow_opened(call: CallArguments) -> list[Target]:
    reads = call.get(1, "mode") in (None, "r", "rb")
    return [] if reads else path_targets(call.get(0, "path"))


def lance_connect(call: CallArguments) -> list[Target]:
    """Return the server of a remote LanceDB database. Opening a local folder writes nothing."""
    return [each for each in path_targets(call.get(0, "uri")) if isinstance(each, Host)]


def lance_table(call: CallArguments) -> list[Target]:
    # The table's `uri` would have to be awaited, so take it from the `repr`.
    (uri,) = re.findall(r"uri=(.*), read_consistency", repr(call.self))
    return path_targets(uri)
