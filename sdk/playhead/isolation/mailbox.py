"""How a replay's child processes, and the kernel's supervisor, tell it what they have found."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

from playhead.boundary.native import posix
from playhead.isolation import audit, overlay


def with_tuples(stated: dict[str, Any]) -> dict[str, Any]:
    """The fields of a dataclass that has been through JSON, which makes lists of tuples."""
    return {k: tuple(v) if isinstance(v, list) else v for k, v in stated.items()}


class Mailbox:
    """A file of lines of JSON, in the replay's scratch folder. It is made by the first message."""

    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, f"{folder}/mailbox"

    def post(self, **message: Any) -> None:
        with contextlib.suppress(OSError), audit.trusted():
            with contextlib.suppress(FileExistsError):
                posix.mkdir(self._folder, 0o700)
            descriptor = posix.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            posix.write(descriptor, json.dumps(message).encode() + b"\n")
            posix.close(descriptor)

    def all(self, key: str) -> list[Any]:
        """What the messages so far say under this key."""
        if not posix.access(self._path, os.F_OK):
            return []
        messages = map(json.loads, overlay.read(self._path).split(b"\n")[:-1])
        return [each[key] for each in messages if key in each]
