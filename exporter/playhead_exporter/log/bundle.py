"""The bundle format: one run with its proofs, in a file that verifies alone."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import index, merkle, notes
from playhead_exporter.log.entries import LEAF_SIZE, ORIGINS, SALT_SIZE, Entry, Leaf, signed_run
from playhead_exporter.log.findings import Findings
from playhead_exporter.log.notes import Checkpoint, VerifierKey
from playhead_exporter.log.packing import zstd
from playhead_exporter.log.records import (
    FORMAT_VERSION,
    MAX_BODY,
    MAX_RUN_BYTES,
    NewerFormat,
    SignedRun,
    Tampered,
)

MAX_ENTRIES = 1_000_000

_MAGIC = b"playhead bundle v"
_FIRST_LINE = re.compile(re.escape(_MAGIC) + rb"([1-9][0-9]{0,8})\n")
_MAX_NOTE = 64 << 10
_MAX_WINDOW_LOG = 27
_COUNTS = struct.Struct(">16sIQ")
_ENTRY = struct.Struct(f">Q{LEAF_SIZE}s{SALT_SIZE}sBI")


def is_bundle(path: str | os.PathLike[str]) -> bool:
    """Whether a file starts as a bundle does, whatever its name."""
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return False


def read_bundle(path: str | os.PathLike[str]) -> SignedRun:
    """The run in a bundle, checked against the key that the bundle carries."""
    findings, entries = Findings(), []
    for entry in audit_bundle(Path(path), findings):
        if findings.problems:
            break
        entries.append(entry)
    for problem, _ in findings.problems.values():
        raise Tampered(
            f"The bundle {path} was changed after it was signed: {problem}. "
            "Export it again from its log."
        )
    return signed_run(entries[0].leaf.run_id.hex(), entries, str(findings.signers[0]))


def list_text(checkpoint: Checkpoint, run_id: bytes, count: int, leaves_hash: bytes) -> str:
    """What is signed to say that these entries were all that the run had."""
    lines = ["playhead run list v1", checkpoint.origin, checkpoint.size]
    lines += [notes.encode(checkpoint.root), run_id.hex(), count, notes.encode(leaves_hash)]
    return "".join(f"{line}\n" for line in lines)


def dump(
    file: BinaryIO,
    texts: tuple[str, str, str],
    entries: Sequence[Entry],
    proofs: Iterator[list[bytes]],
) -> None:
    """Write a bundle. `texts` are the verifier key, the signed checkpoint and the signed list."""
    size = sum(len(entry.body) for entry in entries)
    parameter = zstd.CompressionParameter
    options: dict[int, int] = {
        parameter.window_log: min(max(size.bit_length(), 20), _MAX_WINDOW_LOG),
        parameter.enable_long_distance_matching: 1,
        parameter.checksum_flag: 1,
    }
    file.write(b"%s%d\n" % (_MAGIC, FORMAT_VERSION))
    with zstd.ZstdFile(file, "w", options=options) as stream:
        for text in map(str.encode, texts):
            stream.write(len(text).to_bytes(4) + text)
        stream.write(_COUNTS.pack(entries[0].leaf.run_id, len(entries), size))
        for entry, proof in zip(entries, proofs, strict=True):
            fields = (entry.number, bytes(entry.leaf), entry.salt, len(proof), len(entry.body))
            stream.write(_ENTRY.pack(*fields) + b"".join(proof))
            stream.write(entry.body)


def audit_bundle(path: Path, findings: Findings) -> Iterator[Entry]:
    """Stream a bundle's entries. They hold only if `findings` has no problem at the end."""
    with _opened(path) as stream:
        key_text, note, signed_list = (_read_text(stream) for _ in range(3))
        run_id, count, size = _COUNTS.unpack(_read(stream, _COUNTS.size))
        if not 0 < count <= MAX_ENTRIES or size > MAX_RUN_BYTES:
            raise ValueError(
                f"it must hold 1 to {MAX_ENTRIES} entries and at most {MAX_RUN_BYTES >> 30} GiB"
            )
        key = checkpoint = None
        try:
            checkpoint = Checkpoint.parse(notes.unverified_text(note))
            named = VerifierKey.parse(key_text)
            notes.open_note(note, named)
            key, signed_list = named, notes.open_note(signed_list, named)
            findings.signers.append(key)
        except ValueError as error:
            findings.fail("signatures", str(error), None, run_id)
        findings.runs, findings.entries = 1, count
        leaves, row = sha256(), index.RunRow()
        span_ids: set[bytes] = set()
        before = None
        for position in range(count):
            entry, proof = _read_entry(stream, min(size, MAX_BODY))
            size -= len(entry.body)
            leaves.update(bytes(entry.leaf))
            findings.unknown_entries += not entry.leaf.understood
            findings.received_entries += entry.leaf.origin == ORIGINS["received"]
            problems = list(_problems(entry, proof, checkpoint, before))
            if entry.leaf.understood:
                if (entry.leaf.run_id, entry.leaf.position) != (run_id, position):
                    problems.append(("completeness", "it is not the next entry of the run"))
                try:
                    row = index.with_entry(row, entry, span_ids)
                except ValueError as error:
                    problems.append(("chain", str(error)))
            for step, problem in problems:
                findings.fail(step, f"entry {entry.number}: {problem}", entry.number, run_id)
            before = entry.number, merkle.hash_leaf(bytes(entry.leaf))
            yield entry
        if size or stream.read(1):
            raise ValueError("its length is not the one that it states")
    findings.count_run(row)
    if key is None or checkpoint is None:
        findings.fail("index", "there is no signed list to compare the entries with")
    elif signed_list != list_text(checkpoint, run_id, count, leaves.digest()):
        findings.fail("index", "the entries are not those in the signed list", None, run_id)
    if findings.unknown_entries and not findings.problems:
        raise NewerFormat(path, "a kind of entry")


def _problems(
    entry: Entry,
    proof: list[bytes],
    checkpoint: Checkpoint | None,
    before: tuple[int, bytes] | None,
) -> Iterator[tuple[str, str]]:
    if not entry.matches_leaf:
        yield "chain", "its body is not the one that was signed"
    if before and entry.number <= before[0]:
        yield "chain", "it is out of order"
    if before and entry.number == before[0] + 1 and entry.leaf.previous != before[1]:
        yield "chain", "it does not follow the one before"
    leaf_hash = merkle.hash_leaf(bytes(entry.leaf))
    if checkpoint is None or not merkle.check_inclusion(
        entry.number, checkpoint.size, leaf_hash, proof, checkpoint.root
    ):
        yield "tree", "it is not in the signed tree"


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with path.open("rb") as file:
            first_line = _FIRST_LINE.fullmatch(start := file.readline(32))
            if not first_line:
                if start.startswith(_MAGIC) or _MAGIC.startswith(start):
                    raise EOFError
                raise PlayheadError(
                    f"{path} is not a Playhead bundle. `playhead export RUN -o FILE` writes one."
                )
            if (version := int(first_line[1])) != FORMAT_VERSION:
                raise NewerFormat(path, f"format version {version}")
            limit: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _MAX_WINDOW_LOG}
            with zstd.ZstdFile(file, options=limit) as stream:
                yield stream
    except OSError as error:
        raise PlayheadError(
            f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
        ) from error
    except (EOFError, ValueError, zstd.ZstdError) as error:
        cause = "is cut off" if isinstance(error, EOFError) else f"is damaged ({error})"
        raise PlayheadError(
            f"The bundle {path} {cause}. Copy it again, or export it again from its log."
        ) from error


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


def _read_entry(stream: BufferedIOBase, room: int) -> tuple[Entry, list[bytes]]:
    number, leaf, salt, hashes, size = _ENTRY.unpack(_read(stream, _ENTRY.size))
    if size > room:
        raise ValueError("an entry is larger than a bundle allows")
    path = _read(stream, 32 * hashes)
    proof = [path[start : start + 32] for start in range(0, len(path), 32)]
    return Entry(number, Leaf.parse(leaf), salt, _read(stream, size)), proof
