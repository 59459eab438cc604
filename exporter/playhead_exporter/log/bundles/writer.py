"""Exports runs from a log as a bundle."""

import os
from collections.abc import Sequence
from dataclasses import replace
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
from playhead_exporter.log.format.notes import VerifierKey, sign_note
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
    others: Sequence[tuple[Log, str]] = (),
) -> bool:
    """Write one run of a log to `path` as a bundle. On failure, `path` is left as it was.

    `linked` are the runs that its child processes recorded, each with its log. `others` are more
    main runs, such as the later turns of a session. Return True if the log's private key was
    available to sign that no entry is left out. If not, the main runs must be finished.
    """
    wanted = [(log if isinstance(log, Log) else Log.open(log), run_id), *others, *linked]
    main_runs = 1 + len(others)
    if any(Path(os.path.realpath(path)) in each.files() for each in {log for log, _ in wanted}):
        raise PlayheadError(f"{path} is the log itself. Choose another file for the bundle.")
    with checked_runs(wanted) as runs:
        key = runs[0].key
        if other := next((run for run in runs if run.key != key), None):
            what = "the other runs" if others else "its linked runs"
            raise PlayheadError(
                f"Run {run_id} is signed by {key}, and one of {what} by {other.key}, "
                "but a bundle has one signer. Export them with --format otlp-json, and give "
                f"those logs one key from now on, with {keys.KEY_VARIABLE}."
            )
        # A reader may share the writer's settings, which name a key that only the writer can read.
        private = keys.find_private_key(key, keys.readable_key(signing_key))
        for run in runs[:main_runs] if private is None else ():
            _require_finished(run.entries, key)
        with replacing(Path(path)) as file:
            dump_runs(file, runs, private, main_runs)
    return private is not None


def write_part(
    bundle: Path, main_ids: Sequence[str], linked_ids: Sequence[str], path: Path
) -> None:
    """Write some runs of a verified bundle as a bundle of their own, which has no signed list."""
    wanted, found = {*main_ids, *linked_ids}, {}
    with layout.opened(bundle) as contents:
        for section in contents.sections:
            entries = list(section.entries)
            if section.run_id.hex() in main_ids:
                _require_finished([entry for entry, _ in entries], VerifierKey.parse(contents.key))
            if section.run_id.hex() in wanted:
                found[section.run_id.hex()] = replace(section, entries=iter(entries))
    sections = [found[run_id] for run_id in (*sorted(main_ids), *sorted(linked_ids))]
    with replacing(path) as file:
        layout.dump(file, contents.key, None, sections, len(main_ids))


def _require_finished(entries: Sequence[Entry], key: VerifierKey) -> None:
    if reason := RunEnding.of(entries).unfinished_reason:
        raise keys.missing_key_error(
            f"Run {entries[0].leaf.run_id.hex()[:12]} is not finished: {reason}. Only its log's "
            "key can say that a bundle has all of such a run",
            key,
            "Or wait for the run to end, or export unsigned spans, with --format otlp-json.",
        )


def dump_runs(
    file: BinaryIO,
    runs: Sequence[CheckedRun],
    private: Ed25519PrivateKey | None,
    main_runs: int = 1,
) -> None:
    """Write main runs, then their linked runs, as a bundle. With `private`, sign their list."""
    signed_list = None
    if private is None:
        parts = runs[:main_runs], runs[main_runs:]
        runs = [run for part in parts for run in sorted(part, key=_run_id)]
    else:
        texts = list(map(_list_text, runs))
        signed_list = sign_note(layout.joined_list(texts, main_runs), private)
    sections = list(map(_section, runs))
    size = sum(layout.counted_size(section, place) for place, section in enumerate(sections))
    if sum(section.count for section in sections) > layout.MAX_ENTRIES or size > MAX_RUN_BYTES:
        raise PlayheadError(
            f"Run {sections[0].run_id.hex()} has over {layout.MAX_ENTRIES} entries or "
            f"{MAX_RUN_BYTES >> 30} GiB, too many for a bundle. Export it with --format otlp-proto."
        )
    layout.dump(file, str(runs[0].key), signed_list, sections, main_runs)


def _run_id(run: CheckedRun) -> bytes:
    return run.entries[0].leaf.run_id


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
