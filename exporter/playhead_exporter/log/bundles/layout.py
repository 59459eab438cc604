"""Reads and writes the bundle file format. No signature or proof is checked here."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.format import notes
from playhead_exporter.log.format.entries import LEAF_SIZE, SALT_SIZE, Entry, EntryKind, Leaf
from playhead_exporter.log.format.notes import Checkpoint
from playhead_exporter.log.storage.key_history import MAX_ROTATION_BODY
from playhead_exporter.log.types import MAX_BODY, MAX_RUN_BYTES, NewerFormatError
from playhead_exporter.zstd_compat import zstd

MAX_ENTRIES = 1_000_000

_ONE_RUN, _LINKED_RUNS, _NO_LIST, _SEVERAL_RUNS = 1, 2, 3, 4  # The versions.
_MAGIC = b"playhead bundle v"
_FIRST_LINE = re.compile(re.escape(_MAGIC) + rb"([1-9][0-9]{0,8})\n")
_MAX_NOTE = 64 << 10
_MAX_ROTATIONS = 10_000
_MAX_WINDOW_LOG = 27
_COUNTS = struct.Struct(">16sIQ")
_ENTRY = struct.Struct(f">Q{LEAF_SIZE}s{SALT_SIZE}sBI")

ProvenEntry = tuple[Entry, list[bytes]]
"""A log entry and its Merkle inclusion proof."""


@dataclass(frozen=True, slots=True)
class Section:
    """One run of a bundle. `note` is the signed checkpoint of its log."""

    note: str
    run_id: bytes
    count: int
    size: int
    """The total bytes of the entries' bodies. Like `count`, it includes the key rotations."""
    rotations: list[ProvenEntry]
    entries: Iterator[ProvenEntry]
    """The run's own entries, decompressed only as they are iterated."""


@dataclass(frozen=True, slots=True)
class BundleContents:
    """A bundle that is being read. None of its signatures or proofs has been checked."""

    key: str
    signed_list: str | None
    """The signed statement that no entry is left out. None if made without the private key."""
    sections: Iterator[Section]
    """The runs, streamed. Read all the entries of one section before taking the next."""
    main_runs: int = 1
    """How many of the first runs were exported for their own sake. The rest are linked to them."""


def is_bundle(path: str | os.PathLike[str]) -> bool:
    """Whether a file starts with a bundle's magic bytes, whatever its name."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    return False


def count_main_runs(path: Path) -> int:
    """Return how many main runs a bundle says that it has, without reading them."""
    with opened(path) as contents:
        return contents.main_runs


def list_text(checkpoint: Checkpoint, run_id: bytes, count: int, leaves_hash: bytes) -> str:
    """Return the text to sign to state that a run had only these entries at `checkpoint`."""
    lines = ["playhead run list v1", checkpoint.origin, checkpoint.size]
    lines += [notes.encode(checkpoint.root), run_id.hex(), count, notes.encode(leaves_hash)]
    return "".join(f"{line}\n" for line in lines)


def joined_list(texts: Sequence[str], main_runs: int = 1) -> str:
    """Return the text that is signed for a whole bundle, from the `list_text` of each run."""
    if len(texts) == 1:
        return texts[0]
    joined = notes.encode(sha256("".join(texts).encode()).digest())
    if main_runs > 1:
        return f"playhead run list v3\n{main_runs}\n{len(texts)}\n{joined}\n"
    return f"playhead run list v2\n{len(texts)}\n{joined}\n"


def counted_size(section: Section, place: int) -> int:
    """Return a section's bytes for the size limit: its bodies, plus its note unless it is first."""
    return section.size + (len(section.note.encode()) if place else 0)


def dump(
    file: BinaryIO,
    key: str,
    signed_list: str | None,
    sections: Sequence[Section],
    main_runs: int = 1,
) -> None:
    """Write a bundle. `key` is the signer's verifier key."""
    size = sum(section.size for section in sections)
    parameter = zstd.CompressionParameter
    options: dict[int, int] = {
        parameter.window_log: min(max(size.bit_length(), 20), _MAX_WINDOW_LOG),
        parameter.enable_long_distance_matching: 1,
        parameter.checksum_flag: 1,
    }
    version = _NO_LIST if signed_list is None else _LINKED_RUNS if sections[1:] else _ONE_RUN
    if main_runs > 1:
        version, signed_list = _SEVERAL_RUNS, signed_list or ""
    file.write(b"%s%d\n" % (_MAGIC, version))
    with zstd.ZstdFile(file, "w", options=options) as stream:
        if version == _SEVERAL_RUNS:
            stream.write(main_runs.to_bytes(4))
        for place, section in enumerate(sections):
            texts = [section.note] if place else [key, section.note, signed_list]
            for text in (each.encode() for each in texts if each is not None):
                stream.write(len(text).to_bytes(4) + text)
            stream.write(_COUNTS.pack(section.run_id, section.count, section.size))
            for entry, proof in chain(section.rotations, section.entries):
                fields = (entry.number, bytes(entry.leaf), entry.salt, len(proof), len(entry.body))
                stream.write(_ENTRY.pack(*fields) + b"".join(proof))
                stream.write(entry.body)


@contextmanager
def opened(path: Path) -> Iterator[BundleContents]:
    """Open a bundle for streaming. Raises `PlayheadError` if it is unreadable or malformed."""
    try:
        with path.open("rb") as file:
            first_line = _FIRST_LINE.fullmatch(start := file.readline(32))
            if not first_line:
                if start.startswith(_MAGIC) or _MAGIC.startswith(start):
                    raise EOFError
                raise PlayheadError(
                    f"{path} is not a Playhead bundle. `playhead export RUN -o FILE` writes one."
                )
            if (version := int(first_line[1])) > _SEVERAL_RUNS:
                raise NewerFormatError(path, f"format version {version}")
            limit: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _MAX_WINDOW_LOG}
            with zstd.ZstdFile(file, options=limit) as stream:
                yield _contents(stream, version)
    except OSError as error:
        raise PlayheadError(
            f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
        ) from error
    except (EOFError, ValueError, zstd.ZstdError) as error:
        cause = "is cut off" if isinstance(error, EOFError) else f"is damaged ({error})"
        raise PlayheadError(
            f"The bundle {path} {cause}. Copy it again, or export it again from its log."
        ) from error


def _contents(stream: zstd.ZstdFile, version: int) -> BundleContents:
    main_runs = int.from_bytes(_read(stream, 4)) if version == _SEVERAL_RUNS else 1
    key, note = _read_text(stream), _read_text(stream)
    signed_list = None if version == _NO_LIST else _read_text(stream)
    if version == _SEVERAL_RUNS:
        if main_runs < 2:
            raise ValueError("its version is for several runs, and it states fewer")
        signed_list = signed_list or None
    least = 2 if version == _LINKED_RUNS else main_runs
    return BundleContents(key, signed_list, _sections(stream, version, note, least), main_runs)


def _sections(stream: zstd.ZstdFile, version: int, note: str, least: int) -> Iterator[Section]:
    """Yield each run's section. The limits on entries and bytes apply to all the runs together."""
    entries_left, bytes_left = MAX_ENTRIES, MAX_RUN_BYTES
    yield (section := _section(stream, note, entries_left, bytes_left))
    if version == _ONE_RUN:
        if stream.read(1):
            raise ValueError("its length is not the one that it states")
        return
    while (least := least - 1) > 0 or stream.peek(1):
        note = _read_text(stream)
        entries_left -= section.count
        bytes_left -= section.size + len(note.encode())
        yield (section := _section(stream, note, entries_left, bytes_left))


def _section(stream: BufferedIOBase, note: str, entries_left: int, bytes_left: int) -> Section:
    run_id, count, size = _COUNTS.unpack(_read(stream, _COUNTS.size))
    if not 0 < count <= entries_left or size > bytes_left:
        raise ValueError(
            f"it must hold 1 to {MAX_ENTRIES} entries and at most {MAX_RUN_BYTES >> 30} GiB"
        )
    rotations: list[ProvenEntry] = []
    fields = _read(stream, _ENTRY.size)
    while Leaf.parse(_ENTRY.unpack(fields)[1]).kind == EntryKind.ROTATION:
        if len(rotations) >= min(count - 1, _MAX_ROTATIONS):
            raise ValueError("it has too many key rotations")
        rotations.append(_read_entry(stream, fields, MAX_ROTATION_BODY))
        fields = _read(stream, _ENTRY.size)
    room = size - sum(len(entry.body) for entry, _ in rotations)
    entries = _read_entries(stream, fields, count - len(rotations), room)
    return Section(note, run_id, count, size, rotations, entries)


def _read_entries(
    stream: BufferedIOBase, first: bytes, count: int, room: int
) -> Iterator[ProvenEntry]:
    for position in range(count):
        fields = _read(stream, _ENTRY.size) if position else first
        entry, proof = _read_entry(stream, fields, min(room, MAX_BODY))
        room -= len(entry.body)
        yield entry, proof
    if room:
        raise ValueError("its length is not the one that it states")


def _read(stream: BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _read_text(stream: BufferedIOBase) -> str:
    size = int.from_bytes(_read(stream, 4))
    if size > _MAX_NOTE:
        raise ValueError("a key or note is too long")
    return _read(stream, size).decode(errors="replace")


def _read_entry(stream: BufferedIOBase, fields: bytes, room: int) -> ProvenEntry:
    number, leaf, salt, hashes, size = _ENTRY.unpack(fields)
    if size > room:
        raise ValueError("an entry is larger than a bundle allows")
    path = _read(stream, 32 * hashes)
    proof = [path[start : start + 32] for start in range(0, len(path), 32)]
    return Entry(number, Leaf.parse(leaf), salt, _read(stream, size)), proof
