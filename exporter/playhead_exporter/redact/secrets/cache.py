"""Strings already found clean. A chat request repeats its whole history on every turn."""

from typing import Any, TypeVar

_T = TypeVar("_T", str, tuple[str, str])

_BUDGET = 8 * 1024 * 1024
_OVERHEAD = 128  # roughly what a string and its place in a set take


class CleanStrings:
    """Take one of the sets before a scan, and add to that same set after it.

    Forgetting replaces the sets. A scan that began before another thread learnt a secret
    therefore adds its verdict to a set that nobody will read again.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.strings: set[str] = set()
        self.keys: set[str] = set()  # clean, and saying nothing about their values
        # Headers with nothing more to teach, and of those the ones that are clean too.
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
