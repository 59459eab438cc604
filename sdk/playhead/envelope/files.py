"""The state of a file or folder, as a run saw it."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Literal, get_args

from playhead.envelope.values import Json

FileKind = Literal["absent", "file", "folder", "link"]
Withheld = Literal["", "size", "credentials", "database"]

FROM_THE_START = -1
"""A value of `FileState.place`: the file was already in this state when the run began."""
AT_THE_END = -2
"""A value of `FileState.place`: the node left the file in this state when it ended."""
OWN = "own"
"""A value in `FileState.entries`: the program itself wrote this entry of the folder."""


@dataclass(frozen=True, slots=True)
class FileState:
    path: str
    kind: FileKind
    place: int = FROM_THE_START
    """How many of the run's events had happened when this state was seen."""
    size: int = 0
    mode: int = 0
    mtime_ns: int = 0
    text: str | None = None
    """A file's redacted content, or a link's target."""
    base64: str | None = None
    sha256: str | None = None
    """The content's hash, stored in its place if the file is too large."""
    withheld: Withheld = ""
    """Why the content was not stored although the file was read."""
    entries: Mapping[str, str] | None = None
    """A folder's listing: the kind of each entry, by name, in the order listed."""

    @property
    def content(self) -> bytes | None:
        if self.base64 is not None:
            return base64.b64decode(self.base64)
        return None if self.text is None else self.text.encode("utf-8", "surrogateescape")

    def as_data(self) -> dict[str, Json]:
        stated = ((each, getattr(self, each.name)) for each in fields(self))
        return {each.name: value for each, value in stated if value != each.default}

    @classmethod
    def from_data(cls, data: Json) -> FileState:
        """Parse the result of `as_data`. Raise `TypeError` or `ValueError` if it is invalid."""
        state = cls(**data)
        kinds = dict(state.entries or {}).values()
        texts = state.path, state.text or "", state.sha256 or "", *kinds
        numbers = state.place, state.size, state.mode, state.mtime_ns
        if (
            not all(type(each) is str for each in texts)
            or not all(type(each) is int for each in numbers)
            or state.kind not in get_args(FileKind)
            or not state.path.startswith("/")
            or not {".."}.isdisjoint(state.path.split("/"))
            or any(name in ("", ".", "..") or "/" in name for name in state.entries or ())
        ):
            raise ValueError("not the state of a file")
        _ = state.content  # Raises for invalid base64.
        return state
