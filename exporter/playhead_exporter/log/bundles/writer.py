"""Exports runs from a log as a bundle."""

import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import replacing
from playhead_exporter.log import keys
from playhead_exporter.log.bundles import layout
from playhead_exporter.log.format import merkle
from playhead_exporter.log.format.endings import RunEnding
from playhead_exporter.log.format.entries import Entry
from playhead_exporter.log.format.notes import sign_note
from playhead_exporter.log.reader import Log, checked_runs
from playhead_exporter.log.storage.proofs import CheckedRun
from playhead_exporter.log.types import MAX_RUN_BYTES


def write_bundle(
    log: Log | str | os.PathLike[str],
    run_id: str,
    path: str | os.PathLike[str],
    *,
    signing_key: keys.KeySource = None,
    linked: Sequence[tuple[Log, str]] = (),
) -> bool:
    """Write one run of a log to `path` as a bundle. On failure, `path` is left as it was.

    `linked` are the runs that its child processes recorded, each with its log. Return True if the
    log's private key was available to sign that no entry is left out. If not, the run must be
    finished.
    """
    wanted = [(log if isinstance(log, Log) else Log.open(log), run_id), *linked]
    if any(Path(os.path.realpath(path)) in each.files() for each in {log for log, _ in wanted}):
        raise PlayheadError(f"{path} is the log itself. Choose another file for the bundle.")
    with checked_runs(wanted) as runs:
        key = runs[0].key
        if other := next((run for run in runs if run.key != key), None):
            raise PlayheadError(
                f"Run {run_id} is signed by {key}, and one of its linked runs by {other.key}, "
                "but a bundle has one signer. Export them with --format otlp-json, and give "
                f"those logs one key from now on, with {keys.KEY_VARIABLE}."
            )
        # A reader may share the writer's settings, which name a key that only the writer can read.
        private = keys.find_private_key(key, keys.readable_key(signing_key))
        if private is None and (reason := RunEnding.of(runs[0].entries).unfinished_reason):
            raise keys.missing_key_error(
                f"Run {run_id[:12]} is not finished: {reason}. Only its log's key can say that "
                "a bundle has all of such a run",
                key,
                "Or wait for the run to end, or export unsigned spans, with --format otlp-json.",
            )
        with replacing(Path(path)) as file:
            dump_runs(file, runs, private)
    return private is not None


def dump_runs(
    file: BinaryIO, runs: Sequence[CheckedRun], private: Ed25519PrivateKey | None
) -> None:
    """Write a run and its linked runs as a bundle. With `private`, sign the list of entries."""
    signed_list = None
    if private is None:
        runs = [runs[0], *sorted(runs[1:], key=lambda run: run.entries[0].leaf.run_id)]
    else:
        signed_list = sign_note(layout.joined_list(list(map(_list_text, runs))), private)
    sections = list(map(_section, runs))
    size = sum(layout.counted_size(section, place) for place, section in enumerate(sections))
    if sum(section.count for section in sections) > layout.MAX_ENTRIES or size > MAX_RUN_BYTES:
        raise PlayheadError(
            f"Run {sections[0].run_id.hex()} has over {layout.MAX_ENTRIES} entries or "
            f"{MAX_RUN_BYTES >> 30} GiB, too many for a bundle. Export it with --format otlp-proto."
        )
    layout.dump(file, str(runs[0].key), signed_list, sections)


def _section(run: CheckedRun) -> layout.Section:
    def proven(entry: Entry) -> layout.ProvenEntry:
        return entry, merkle.prove_inclusion(entry.number, run.checkpoint.size, run.subtrees)

    entries = [*run.rotations, *run.entries]
    counts = len(entries), sum(len(entry.body) for entry in entries)
    proofs = list(map(proven, run.rotations)), map(proven, run.entries)
    return layout.Section(run.note, entries[-1].leaf.run_id, *counts, *proofs)


def _list_text(run: CheckedRun) -> str:
    leaves = [entry.leaf for entry in (*run.rotations, *run.entries)]
    joined = sha256(b"".join(map(bytes, leaves))).digest()
    return layout.list_text(run.checkpoint, leaves[-1].run_id, len(leaves), joined)
