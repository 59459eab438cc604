"""A cache of strings that hold no secret, since a chat resends its history on every turn."""

from typing import Any, TypeVar

_T = TypeVar("_T", str, tuple[str, str])

_BUDGET = 8 * 1024 * 1024
_OVERHEAD = 128  # roughly what a string and its place in a set take


class CleanStrings:
    """Sets of values known to hold no secret, which `forget` replaces when a secret is learnt.

    Get a set before a scan, and add to that same set after it. Then a scan that began before
    another thread learnt a secret adds its outdated result to a set that nobody will read again.
    """

    def __init__(self) -> None:
        self.twin: CleanStrings | None = None
        """The cache of another scanner that knows the same secrets, and so forgets at once."""
        self.forget()

    def forget(self) -> None:
        if self.twin is not None:
            self.twin.forget()
        self.strings: set[str] = set()
        self.keys: set[str] = set()  # Clean keys that do not name a secret.
        # Headers whose secrets have been learnt, and headers that are clean.
        self.learnt_from: set[tuple[str, str]] = set()
        self.headers: set[tuple[str, str]] = set()
        self.results: dict[object, Any] = {}  # see `Redactor.remembered`
        self._size = 0

    def add(self, to: set[_T], member: _T) -> None:
        text = member if isinstance(member, str) else member[1]
        size = len(text) * (1 if text.isascii() else 4) + _OVERHEAD
        if size > _BUDGET // 2:
            return
        to.add(member)
        self._size += size
        if self._size > _BUDGET:
            self.forget()
