"""Temporary folders that may hold a run's content. `playhead erase` removes any left behind."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from playhead_exporter.log.storage.folder_lock import try_lock
from playhead_exporter.log.storage.held_file import HeldFile
from playhead_exporter.system import IS_POSIX

_PREFIX = "playhead.tmp-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Create a private temporary folder, locked for as long as this process uses it."""
    with ExitStack() as stack:
        made = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(made))
        if IS_POSIX:
            try_lock(stack.enter_context(closing(HeldFile(os.open(folder, os.O_RDONLY)))))
        yield folder


def remove_abandoned_scratch() -> None:
    """Remove the temporary folders whose process was killed."""
    with suppress(OSError):
        for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
            with suppress(OSError), closing(HeldFile(os.open(folder, flags))) as held:
                # One that is empty may be about to be locked.
                if os.listdir(folder) and try_lock(held):
                    shutil.rmtree(folder)
