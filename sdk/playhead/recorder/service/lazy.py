"""A base for the objects that a service makes for every request, and mostly never uses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from playhead.recorder.lock import process_lock


class Lazy:
    """Its constructor sets only a few attributes. The first use of any other calls `_prepare`."""

    is_prepared = False

    def _prepare(self) -> None:
        raise NotImplementedError

    def prepare(self) -> None:
        with process_lock():
            if not self.is_prepared:
                self.is_prepared = True
                self._prepare()

    if not TYPE_CHECKING:  # So that a misspelt attribute is still found by the type checker.

        def __getattr__(self, name: str) -> Any:
            self.prepare()
            return object.__getattribute__(self, name)
