"""What a run saw of a file or a folder."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Literal, get_args

from playhead.envelope.values import Json

FileKind = Literal["absent", "file", "folder", "link"]
Withheld = Literal["", "size", "credentials", "database"]

FROM_THE_START = -1
"""The `place` of a state that the run found, and did not bring about."""
AT_THE_END = -2
"""The `place` of a state that its node left behind."""
OWN = "own"
"""In a listing, the kind of an entry that the program itself had written."""


@dataclass(frozen=True, slots=True)
class FileState:
    path: str
    """Absolute."""
    kind: FileKind
    place: int = FROM_THE_START
    """How many events the run had had when it saw this state."""
    size: int = 0
    mode: int = 0
    mtime_ns: int = 0
    text: str | None = None
    """A file's redacted content, or a link's target."""
    base64: str | None = None
    sha256: str | None = None
    """For a file that is too large to store."""
    withheld: Withheld = ""
    """Why the content is missing although it was read."""
    entries: Mapping[str, str] | None = None
    """A folder's listing, in its order: each name and its kind."""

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
        """Raises `TypeError` or `ValueError` unless the data is as `as_data` makes it."""
        state = cls(**data)
        texts = (
            state.path,
            state.text or "",
            state.sha256 or "",
            *(dict(state.entries or {})).values(),
        )
        numbers = state.place, state.size, state.mode, state.mtime_ns
        names = state.entries or ()
        if (
            not all(type(each) is str for each in texts)
            or not all(type(each) is int for each in numbers)
            or state.kind not in get_args(FileKind)
            or not state.path.startswith("/")
            or not {".."}.isdisjoint(state.path.split("/"))
            or any(name in ("", ".", "..") or "/" in name for name in names)
        ):
            raise ValueError("not the state of a file")
        _ = state.content
        return state
