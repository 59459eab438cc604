"""Imports that wait until a program starts to record, replay or read."""

# Forks take locks in the reverse order of this import, and an import may need that of `logging`.
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from playhead.boundary.scope import NOTHING, inside

_importing = threading.RLock()


def _after_fork() -> None:
    with suppress(RuntimeError):  # Another thread imported this module once the fork had begun.
        _importing.release()


if hasattr(os, "register_at_fork"):
    # A child would wait for ever on a module that another thread was importing.
    os.register_at_fork(
        before=_importing.acquire, after_in_parent=_after_fork, after_in_child=_after_fork
    )


@contextmanager
def importing() -> Iterator[None]:
    """Outside any run, and one thread at a time: two that enter a package from both ends fail.

    Only for calls that come from the program. Under the import of one of Playhead's own modules,
    it could deadlock.
    """
    with _importing, inside(NOTHING):
        yield
