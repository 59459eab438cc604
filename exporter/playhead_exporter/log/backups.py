"""Detects that a database was restored from a backup, and closes it to new entries.

A signer must never sign two checkpoints of one size with different roots. So a database that is
behind one of its own checkpoints is closed: it can be read, but new entries go to a sibling.
"""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import sync_folder
from playhead_exporter.log.checkpoints import SUFFIX, file_name, read_checkpoints
from playhead_exporter.log.format import merkle
from playhead_exporter.log.format.notes import Checkpoint
from playhead_exporter.log.storage import store
from playhead_exporter.log.storage.file_system import create_file

_logger = logging.getLogger("playhead")

_WRITER_FILE_NAME = re.compile(rf"\w+-\d{{12}}-[0-9a-f]{{16}}{re.escape(SUFFIX)}")


def is_closed(file: Path) -> bool:
    return os.path.exists(f"{file}-closed")


def close(file: Path) -> None:
    """Mark the database `file` as closed, so that nothing more is signed in it."""
    os.close(create_file(Path(f"{file}-closed")))
    sync_folder(file.parent)


def close_as_behind(file: Path) -> None:
    close(file)
    _logger.warning(
        "playhead: %s lacks entries that were signed before, as after a restore from a backup. "
        "It can still be read, and new entries go to a sibling.",
        file,
    )


def close_if_behind(file: Path, checkpoints: Path | None) -> bool:
    """Close `file` if it lacks entries that a saved checkpoint covers. Return whether it is closed.

    `checkpoints` is the folder that holds copies of the log's checkpoints, if there is one.
    """
    if checkpoints is None or is_closed(file):
        return is_closed(file)
    with store.snapshot(file) as database:
        current = store.read_checkpoint(database)
    # Read these first: a checkpoint saved after the database was read could be ahead of it.
    newest = max(_checkpoints_of(current, checkpoints), key=lambda each: each.size, default=None)
    if newest is not None:
        with store.snapshot(file) as database:
            if not extends(database, newest):
                close_as_behind(file)
    return is_closed(file)


def extends(database: sqlite3.Connection, earlier: Checkpoint) -> bool:
    """Whether the database begins with exactly the entries that the checkpoint `earlier` covers."""
    if earlier.size > store.read_checkpoint(database).size:
        return False
    return merkle.Frontier.of(earlier.size, store.Tree(database).subtree).root() == earlier.root


def _checkpoints_of(log: Checkpoint, folder: Path) -> Iterator[Checkpoint]:
    """Yield the checkpoints in `folder` of `log`'s database, skipping older ones from writers."""
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        return
    prefix = file_name(log).partition("-")[0]
    newest = [name for name in names if name.startswith(f"{prefix}-")][-1:]
    for name in newest + [name for name in names if not _WRITER_FILE_NAME.fullmatch(name)]:
        with suppress(PlayheadError):
            found = (each.checkpoint for each in read_checkpoints([folder / name]))
            yield from (each for each in found if each.origin == log.origin)
