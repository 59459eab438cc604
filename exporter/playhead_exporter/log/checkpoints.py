"""Saves a log's checkpoints to a separate folder as it grows, and reads them back to verify it."""

import atexit
import logging
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import encoding_of, replacing
from playhead_exporter.log.format.notes import Checkpoint, open_note, unverified_text
from playhead_exporter.log.storage.key_history import Lineage

_logger = logging.getLogger("playhead")

_INTERVAL_SECONDS = 60.0
_EXIT_SECONDS = 5.0
SUFFIX = ".checkpoint"

_MAX_FILE_BYTES = 64 << 20
_HINT = "`playhead checkpoint > FILE` writes one"
_LOG_ORIGIN = re.compile("playhead/[0-9a-f]{32}")


def save_checkpoint(folder: Path, note: str) -> None:
    """Save a signed checkpoint as a file in `folder`.

    An existing file is never replaced, so a rewritten log cannot overwrite the evidence.
    """
    path = folder / file_name(Checkpoint.parse(unverified_text(note)))
    prepare_folder(folder)
    if not path.exists():
        with replacing(path) as file:
            file.write(note.encode())


def file_name(checkpoint: Checkpoint) -> str:
    log_name = "".join(filter(str.isalnum, checkpoint.origin.rpartition("/")[2]))
    return f"{log_name}-{checkpoint.size:012d}-{checkpoint.root.hex()[:16]}{SUFFIX}"


def prepare_folder(folder: Path) -> None:
    """Create the checkpoint folder, or raise `PlayheadError` if it cannot be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        problem = None if os.access(folder, os.W_OK) else "it is not writable"
    except OSError as error:
        problem = "it is a file" if isinstance(error, FileExistsError) else error.strerror
    if problem:
        raise PlayheadError(
            f"Cannot keep checkpoints in {folder}: {problem}. Give `checkpoints` a writable folder."
        )


class CheckpointWriter:
    """Saves a log's newest checkpoint at most once a minute, and the last one at exit.

    It writes on its own thread, so that slow storage delays no commit. Create one per process.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._pid = folder, os.getpid()
        self._changed = threading.Condition()
        self._newest: str | None = None
        self._saved: str | None = None
        self._running = self._flush_requested = self._exiting = self._warned = False

    def offer(self, note: str) -> None:
        """Queue a signed checkpoint to be saved, replacing any that is still waiting."""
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
                self._save(note)
        if self._exiting:
            self.flush()

    def flush(self) -> bool:
        """Save the newest checkpoint at once. Return False if that fails or times out."""
        with self._changed:
            if self._saved != self._newest and self._running:
                self._flush_requested = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._flush_requested, _EXIT_SECONDS)
            return self._saved == self._newest

    def _at_exit(self) -> None:
        if self._pid == os.getpid():
            self._exiting = True
            self.flush()

    def _work(self) -> None:
        while True:
            with self._changed:
                note, was_flushing = self._newest, self._flush_requested
                if note is None or note == self._saved:
                    self._running = self._flush_requested = False
                    self._changed.notify_all()
                    return
            self._save(note)
            with self._changed:
                if was_flushing or self._saved == self._newest:
                    self._flush_requested = False
                    self._changed.notify_all()
                self._changed.wait_for(lambda: self._flush_requested, _INTERVAL_SECONDS)

    def _save(self, note: str) -> None:
        try:
            save_checkpoint(self._folder, note)
            self._saved, self._warned = note, False
        except PlayheadError as error:
            if not self._warned:
                _logger.warning("A checkpoint was not kept, and the log goes on: %s", error)
            self._warned = True


@dataclass(frozen=True, slots=True)
class SavedCheckpoint:
    """A checkpoint that was saved outside the log. `source` names its file, for messages."""

    checkpoint: Checkpoint
    note: str
    source: str

    def problem(self, size: int, roots: Mapping[int, bytes], keys: Lineage) -> str | None:
        """Return why a log disagrees with this checkpoint, or None if it agrees.

        `size` is the log's entry count, `roots` maps sizes to Merkle roots, `keys` are its signers.
        """
        covered = self.checkpoint.size
        if covered > size:
            return f"{self.source} covers {covered} entries, and {size} are here: the tail was cut"
        if roots.get(covered) != self.checkpoint.root:
            return f"the first {covered} entries are not those that {self.source} covers"
        for key in reversed(keys):
            with suppress(ValueError):
                open_note(self.note, key)
                return None
        return f"{self.source} is not signed by any key that the log has had"


def read_checkpoints(paths: Sequence[str | os.PathLike[str]]) -> list[SavedCheckpoint]:
    """Read the checkpoints in these files and folders. Raise if any path holds none."""
    found: dict[str, SavedCheckpoint] = {}
    for path in map(Path, paths):
        try:
            here = list(_in_folder(path) if path.is_dir() else _parse(_read(path), path))
        except OSError as error:
            raise PlayheadError(
                f"Cannot read the checkpoint {error.filename or path}: {error.strerror}. {_HINT}."
            ) from error
        if not here:
            raise PlayheadError(f"{path} holds no checkpoint. {_HINT}.")
        for kept in here:
            found.setdefault(kept.note, kept)
    return list(found.values())


def _in_folder(folder: Path) -> Iterator[SavedCheckpoint]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from () if path.is_symlink() else _in_folder(path)
            continue
        # Skip unrelated files such as a README, but never a damaged checkpoint.
        text = _read(path)
        if path.suffix == SUFFIX or _LOG_ORIGIN.search(text):
            yield from _parse(text if text.strip() else "?", path)


def _read(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise PlayheadError(f"{path} is too large for a file of checkpoints. Split it.")
    return data.decode(encoding_of(data), "replace")


def _parse(text: str, path: Path) -> Iterator[SavedCheckpoint]:
    """Parse the checkpoints in a text, ignoring white space that mail or an editor changed."""
    lines = [(n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    start = 0
    while start < len(lines):
        end = start + 3
        while end < len(lines) and lines[end][1].startswith("—"):
            end += 1
        texts = [f"{line}\n" for _, line in lines[start:end]]
        note = "".join([*texts[:3], "\n", *texts[3:]])
        try:
            checkpoint = Checkpoint.parse(unverified_text(note))
        except ValueError:
            raise PlayheadError(
                f"{path}, line {lines[start][0]}: this is not a signed checkpoint, which is three "
                f"lines, an empty one, and a signature that starts with an em dash. {_HINT}."
            ) from None
        alone = start == 0 and end == len(lines)
        source = str(path) if alone else f"{path}, line {lines[start][0]},"
        yield SavedCheckpoint(checkpoint, note, source)
        start = end
