"""Writes a log's checkpoints to a folder elsewhere, as the log grows."""

import atexit
import logging
import os
import threading
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.atomic import replacing
from playhead_exporter.log.kept import SUFFIX
from playhead_exporter.log.notes import Checkpoint, unverified_text

_logger = logging.getLogger("playhead")

_INTERVAL_SECONDS = 60.0
_EXIT_SECONDS = 5.0


def keep_checkpoint(folder: Path, note: str) -> None:
    """No file is ever replaced: a log that was rewritten must not overwrite the evidence."""
    path = folder / file_name(Checkpoint.parse(unverified_text(note)))
    prepare_folder(folder)
    if not path.exists():
        with replacing(path) as file:
            file.write(note.encode())


def file_name(checkpoint: Checkpoint) -> str:
    log_name = "".join(filter(str.isalnum, checkpoint.origin.rpartition("/")[2]))
    return f"{log_name}-{checkpoint.size:012d}-{checkpoint.root.hex()[:16]}{SUFFIX}"


def prepare_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        problem = None if os.access(folder, os.W_OK) else "it is not writable"
    except OSError as error:
        problem = "it is a file" if isinstance(error, FileExistsError) else error.strerror
    if problem:
        raise PlayheadError(
            f"Cannot keep checkpoints in {folder}: {problem}. Give `checkpoints` a writable folder."
        )


class Keeper:
    """Keeps the newest checkpoint at most once a minute, and the last one at exit.

    It has a thread, so that slow storage holds up no commit. Make one for each process.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._pid = folder, os.getpid()
        self._changed = threading.Condition()
        self._newest: str | None = None
        self._kept: str | None = None
        self._running = self._hurry = self._exiting = self._warned = False

    def offer(self, note: str) -> None:
        with self._changed:
            if self._newest is None:
                atexit.register(self._at_exit)
            self._newest = note
            starting, self._running = not self._running, True
        if starting:
            try:
                threading.Thread(
                    target=self._work, name="playhead-checkpoints", daemon=True
                ).start()
            except RuntimeError:  # No thread can start while the interpreter exits.
                self._running = False
                self._keep(note)
        if self._exiting:
            self.flush()

    def flush(self) -> bool:
        """Keep the newest now, waiting for a bounded time."""
        with self._changed:
            if self._kept != self._newest and self._running:
                self._hurry = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._hurry, _EXIT_SECONDS)
            return self._kept == self._newest

    def _at_exit(self) -> None:
        if self._pid == os.getpid():
            self._exiting = True
            self.flush()

    def _work(self) -> None:
        while True:
            with self._changed:
                note, hurried = self._newest, self._hurry
                if note is None or note == self._kept:
                    self._running = self._hurry = False
                    self._changed.notify_all()
                    return
            self._keep(note)
            with self._changed:
                if hurried or self._kept == self._newest:
                    self._hurry = False
                    self._changed.notify_all()
                self._changed.wait_for(lambda: self._hurry, _INTERVAL_SECONDS)

    def _keep(self, note: str) -> None:
        try:
            keep_checkpoint(self._folder, note)
            self._kept, self._warned = note, False
        except PlayheadError as error:
            if not self._warned:
                _logger.warning("A checkpoint was not kept, and the log goes on: %s", error)
            self._warned = True
