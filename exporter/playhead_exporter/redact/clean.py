"""Strings already found clean. A chat request repeats its whole history on every turn."""

from sys import getsizeof

_BUDGET = 8 * 1024 * 1024
_SLOT = 64  # roughly what a set spends on each member


class CleanStrings:
    """Take `strings` or `keys` before a scan, and add to that same set after it.

    Forgetting replaces the sets. A scan that began before another thread learnt a secret
    therefore adds its verdict to a set that nobody will read again.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.strings: set[str] = set()
        self.keys: set[str] = set()  # clean, and saying nothing about their values
        self._size = 0

    def add(self, to: set[str], text: str) -> None:
        size = getsizeof(text) + _SLOT
        if size > _BUDGET // 2:
            return
        to.add(text)
        self._size += size
        if self._size > _BUDGET:
            self.forget()
