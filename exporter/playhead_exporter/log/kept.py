"""Reading checkpoints that were kept away from their log, and comparing a log with them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.lineage import Lineage
from playhead_exporter.log.notes import Checkpoint, VerifierKey, open_note, unverified_text
from playhead_exporter.log.text import encoding_of

SUFFIX = ".checkpoint"

_MAX_FILE = 64 << 20
_HOW = "`playhead checkpoint > FILE` writes one"
_NAMES_A_LOG = re.compile("playhead/[0-9a-f]{32}")


@dataclass(frozen=True, slots=True)
class Kept:
    checkpoint: Checkpoint
    note: str
    source: str

    def problem(self, size: int, roots: Mapping[int, bytes], keys: Lineage) -> str | None:
        """Why a log of `size` entries, which has had `keys`, is not the one that this was of."""
        covered = self.checkpoint.size
        if covered > size:
            return f"{self.source} covers {covered} entries, and {size} are here: the tail was cut"
        if roots.get(covered) != self.checkpoint.root:
            return f"the first {covered} entries are not those that {self.source} covers"
        if not any(map(self._is_signed_by, reversed(keys))):
            return f"{self.source} is not signed by any key that the log has had"
        return None

    def _is_signed_by(self, key: VerifierKey) -> bool:
        try:
            open_note(self.note, key)
        except ValueError:
            return False
        return True


def read_kept(paths: Sequence[str | os.PathLike[str]]) -> list[Kept]:
    """The checkpoints in files, and in the files below folders. Each must give at least one."""
    found: dict[str, Kept] = {}
    for path in map(Path, paths):
        try:
            here = list(_in_folder(path) if path.is_dir() else _parse(_read(path), path))
        except OSError as error:
            raise PlayheadError(
                f"Cannot read the checkpoint {error.filename or path}: {error.strerror}. {_HOW}."
            ) from error
        if not here:
            raise PlayheadError(f"{path} holds no checkpoint. {_HOW}.")
        for kept in here:
            found.setdefault(kept.note, kept)
    return list(found.values())


def _in_folder(folder: Path) -> Iterator[Kept]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from () if path.is_symlink() else _in_folder(path)
            continue
        # A damaged checkpoint is never passed over, but a README is.
        text = _read(path)
        if path.suffix == SUFFIX or _NAMES_A_LOG.search(text):
            yield from _parse(text if text.strip() else "?", path)


def _read(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MAX_FILE + 1)
    if len(data) > _MAX_FILE:
        raise PlayheadError(f"{path} is too large for a file of checkpoints. Split it.")
    return data.decode(encoding_of(data), "replace")


def _parse(text: str, path: Path) -> Iterator[Kept]:
    """Any number of notes. What mail and editors do to white space is undone."""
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
                f"lines, an empty one, and a signature that starts with an em dash. {_HOW}."
            ) from None
        alone = start == 0 and end == len(lines)
        yield Kept(checkpoint, note, str(path) if alone else f"{path}, line {lines[start][0]},")
        start = end
