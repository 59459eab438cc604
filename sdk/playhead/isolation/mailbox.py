"""Passes messages to a replay from its child processes and from the seccomp supervisor."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

from playhead.boundary.native import posix
from playhead.isolation import audit, overlay


def with_tuples(stated: dict[str, Any]) -> dict[str, Any]:
    """Return a dataclass's fields from JSON, with lists converted back to tuples."""
    return {k: tuple(v) if isinstance(v, list) else v for k, v in stated.items()}


class Mailbox:
    """A JSON Lines file in the replay's scratch folder, created by the first message."""

    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, f"{folder}/mailbox"

    def post(self, **message: Any) -> None:
        with contextlib.suppress(OSError), audit.trusted():
            with contextlib.suppress(FileExistsError):
                posix.mkdir(self._folder, 0o700)
            overlay.append(self._path, json.dumps(message).encode() + b"\n")

    def all(self, key: str) -> list[Any]:
        """Return the value under `key` of each message so far that has one."""
        if not posix.access(self._path, os.F_OK):
            return []
        messages = map(json.loads, overlay.read(self._path).split(b"\n")[:-1])
        return [each[key] for each in messages if key in each]
