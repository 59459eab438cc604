"""Reads the files that each native writer is about to change from what it is given."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from playhead.boundary.call_checks import Arguments
from playhead.integrations.drivers.targets import Locate, Server, Target, written


def argument(position: int, *names: str) -> Locate:
    """For a call that writes to the path in one of its arguments."""
    return lambda call: written(call.get(position, *names))


def polars_sink(call: Arguments) -> list[Target]:
    path = call.get(1, "path", "target")
    if type(path).__name__.startswith("Partition"):
        path = getattr(path, "_base_path", None) or path._pl_partition_by.base_path
    return written(path)


def arrow(filesystem: Any, *paths: Any) -> Iterator[Target]:
    kind = "local" if filesystem is None else getattr(filesystem, "type_name", "py::")
    if kind == "subtree":
        whole = [os.path.join(filesystem.base_path, os.fspath(each)) for each in paths]
        yield from arrow(filesystem.base_fs, *whole)
    elif kind == "local":
        for path in paths:
            yield from written(path)
    elif kind != "mock" and not kind.startswith("py::"):  # Python's own code is seen elsewhere.
        yield Server(kind)


def arrow_argument(position: int, name: str, filesystem: str = "filesystem") -> Locate:
    return lambda call: arrow(call.get(None, filesystem), call.get(position, name))


def arrow_opened(call: Arguments) -> list[Target]:
    reads = call.get(1, "mode") in (None, "r", "rb")
    return [] if reads else written(call.get(0, "path"))


def lance_connect(call: Arguments) -> list[Target]:
    """Opening a folder changes nothing, but each use of a remote database reaches its server."""
    return [each for each in written(call.get(0, "uri")) if isinstance(each, Server)]


def lance_table(call: Arguments) -> list[Target]:
    # Its `uri` has to be awaited.
    (uri,) = re.findall(r"uri=(.*), read_consistency", repr(call.self))
    return written(uri)
