"""Defines `Divergence`, which a failed replay raises, and the `Finding` that it is built from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from playhead.envelope.difference import printable


class Divergence(AssertionError):
    """The program did not do what the recording says.

    `selector` names the node, `site` the call, and `path` the first difference, where known.
    `unrecorded` says that the program asked for something that the recording does not hold.
    """

    def __init__(
        self,
        message: str,
        selector: str = "",
        site: str = "",
        path: str = "",
        unrecorded: bool = False,
    ) -> None:
        super().__init__(message)
        self.selector, self.site, self.path = selector, site, path
        self.unrecorded = unrecorded


Divergence.__module__ = "playhead"


@dataclass(frozen=True)
class Finding:
    """One way in which a replay differs from its recording, as data for a `Divergence`.

    `title` names the node, `lines` say what happened, and `advice` says what to do about it.
    """

    selector: str
    title: str
    lines: tuple[str, ...]
    advice: tuple[str, ...] = ()
    site: str = ""
    path: str = ""
    heading: str = "Divergence at"
    unrecorded: bool = False

    def at(self, site: str) -> Finding:
        """Return a copy with `site`, the file and line from which the call was made."""
        return replace(self, site=site)

    def text(self) -> str:
        """Return the title and the lines as one paragraph, without the advice."""
        return _paragraph(f"{self.title}:", self.lines)

    def divergence(self, hints: Iterable[str] = ()) -> Divergence:
        """Return the exception for this finding. `hints` are sentences about possible causes."""
        first = f"{self.heading} {self.title}" + (f", called from {self.site}" if self.site else "")
        message = _paragraph(first, (*self.lines, *hints, *self.advice))
        return Divergence(message, self.selector, self.site, self.path, self.unrecorded)


def _paragraph(first: str, lines: Iterable[str]) -> str:
    return "\n  ".join(map(printable, (first, *lines)))
