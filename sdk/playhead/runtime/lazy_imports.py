"""Makes Playhead's deferred imports safe against other threads and against forks."""

# Import `logging` first. Fork handlers run in reverse order of registration, so a fork then takes
# our lock before that of `logging`, which an import in progress may need.
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from playhead.boundary.scope import NULL_SCOPE, inside

_importing = threading.RLock()


def _after_fork() -> None:
    with suppress(RuntimeError):  # Another thread imported this module once the fork had begun.
        _importing.release()


if hasattr(os, "register_at_fork"):
    # A forked child would wait forever for a module that another thread was importing.
    os.register_at_fork(
        before=_importing.acquire, after_in_parent=_after_fork, after_in_child=_after_fork
    )


@contextmanager
def importing() -> Iterator[None]:
    """Run the block's imports outside any run, and on one thread at a time.

    Two threads that import a package's modules in opposite orders can fail. Use this only in calls
    from the user's program: during the import of one of Playhead's own modules it could deadlock.
    """
    with _importing, inside(NULL_SCOPE):
        yield
