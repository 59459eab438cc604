"""Checks a bundle as it is read."""

import os
from bisect import bisect_left
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import bundle, index, merkle, notes, store
from playhead_exporter.log.entries import ORIGINS, Entry, signed_run
from playhead_exporter.log.findings import Findings
from playhead_exporter.log.keys import KeySource
from playhead_exporter.log.lineage import lineage_of
from playhead_exporter.log.notes import Checkpoint, VerifierKey
from playhead_exporter.log.records import NewerFormat, SignedRun, Tampered
from playhead_exporter.log.trust import Trust, project_trust

LIMIT_VARIABLE = "PLAYHEAD_UNTRUSTED_MIB"

# A chat of 200 turns packs about 300 to 1.
_UNTRUSTED_MIB, _UNTRUSTED_RATIO = 32, 500


def read_bundle(
    path: str | os.PathLike[str], *, trust: Trust | None = None, signing_key: KeySource = None
) -> SignedRun:
    """The run in a bundle, checked against the key that the bundle carries.

    Trust, by default that of the current folder, only decides how large the run may be.
    """
    findings, entries = Findings(), []
    for entry in audit_bundle(Path(path), findings, trust, signing_key):
        if findings.problems:
            break
        entries.append(entry)
    for problem, _ in findings.problems.values():
        raise Tampered(
            f"The bundle {path} was changed after it was signed: {problem}. "
            "Export it again from its log."
        )
    return signed_run(entries[-1].leaf.run_id.hex(), entries, str(findings.lineages[0][-1]))


def audit_bundle(
    path: Path, findings: Findings, trust: Trust | None, signing_key: KeySource = None
) -> Iterator[Entry]:
    """Stream a bundle's entries. They hold only if `findings` has no problem at the end."""
    with bundle.opened(path) as contents:
        run_id, rotations = contents.run_id, len(contents.rotations)
        checkpoint, signed_list = _check_signatures(contents, findings)
        _require_room(path, contents.size, findings, trust, signing_key)
        findings.runs, findings.entries = 1, contents.count
        outside = _Outside(checkpoint, findings)
        leaves, row, span_ids = sha256(), index.RunRow(), set[bytes]()
        before = None
        findings.meter.begin(1, contents.count)
        for position, (entry, proof) in enumerate(
            chain(contents.rotations, contents.entries), -rotations
        ):
            findings.meter.step()
            leaves.update(bytes(entry.leaf))
            findings.unknown_entries += not entry.leaf.understood
            findings.received_entries += entry.leaf.origin == ORIGINS["received"]
            problems = list(_problems(entry, proof, checkpoint, before if position else None))
            if position >= 0 and entry.leaf.understood:
                if (entry.leaf.run_id, entry.leaf.position) != (run_id, position):
                    problems.append(("completeness", "it is not the next entry of the run"))
                # Only what is known to be signed is parsed.
                try:
                    row = row if problems else index.with_entry(row, entry, span_ids)
                except ValueError as error:
                    problems.append(("chain", str(error)))
            for step, problem in problems:
                findings.fail(step, f"entry {entry.number}: {problem}", entry.number, run_id)
            if not problems:
                outside.learn(entry, proof)
            before = entry.number, merkle.hash_leaf(bytes(entry.leaf))
            yield entry
    findings.count_run(run_id, row)
    if signed_list is None or checkpoint is None:
        findings.fail("index", "there is no signed list to compare the entries with")
    elif signed_list != bundle.list_text(checkpoint, run_id, contents.count, leaves.digest()):
        findings.fail("index", "the entries are not those in the signed list", None, run_id)
    if findings.unknown_entries and not findings.problems:
        raise NewerFormat(path, "a kind of entry")
    if not findings.problems:
        outside.compare()


def _check_signatures(
    contents: bundle.Contents, findings: Findings
) -> tuple[Checkpoint | None, str | None]:
    checkpoint = None
    try:
        checkpoint = Checkpoint.parse(notes.unverified_text(contents.note))
        key = VerifierKey.parse(contents.key)
        notes.open_note(contents.note, key)
        signed_list = notes.open_note(contents.signed_list, key)
        rotations = [entry for entry, _ in contents.rotations]
        findings.lineages.append(lineage_of(rotations, checkpoint.origin, key))
    except (ValueError, store.Damage) as error:
        findings.fail("signatures", str(error), None, contents.run_id)
        return checkpoint, None
    return checkpoint, signed_list


def _require_room(
    path: Path, size: int, findings: Findings, trust: Trust | None, signing_key: KeySource
) -> None:
    setting = os.environ.get(LIMIT_VARIABLE) or str(_UNTRUSTED_MIB)
    if not (setting.isascii() and setting.isdigit()):
        raise PlayheadError(f"{LIMIT_VARIABLE} must be a whole number of MiB, not {setting!r}.")
    if size <= (int(setting) << 20) + _UNTRUSTED_RATIO * path.stat().st_size:
        return
    if not any(map((trust or project_trust(Path.cwd(), signing_key)).accepts, findings.lineages)):
        mebibytes = -(-size >> 20)
        raise PlayheadError(
            f"The bundle {path} expands to {mebibytes} MiB, far more than its size, and its signer "
            f"is not trusted. To read it all the same, set {LIMIT_VARIABLE}={mebibytes}."
        )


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


class _Outside:
    """Compares checkpoints kept elsewhere with as much of the tree as the bundle's proofs show."""

    def __init__(self, checkpoint: Checkpoint | None, findings: Findings) -> None:
        self._checkpoint, self._findings = checkpoint, findings
        self._kept = findings.kept.get(checkpoint.origin, []) if checkpoint else []
        sizes = {each.checkpoint.size for each in self._kept}
        self._wanted = {place for size in sizes for place in merkle.Frontier.places(size)}
        self._known: dict[tuple[int, int], bytes] = {}
        self._numbers: list[int] = []
        self._first = 0

    def learn(self, entry: Entry, proof: list[bytes]) -> None:
        if self._kept and self._checkpoint:
            self._numbers.append(entry.number)
            if not entry.leaf.position:  # Rotations come first, so the run's first entry stays.
                self._first = entry.number
            leaf_hash = merkle.hash_leaf(bytes(entry.leaf))
            shown = merkle.subtrees_shown(entry.number, self._checkpoint.size, leaf_hash, proof)
            self._known.update((place, shown[place]) for place in shown.keys() & self._wanted)

    def compare(self) -> None:
        if not (self._kept and self._checkpoint):
            return
        roots = {self._checkpoint.size: self._checkpoint.root}
        for size in (each.checkpoint.size for each in self._kept):
            if size and self._known.keys() >= set(merkle.Frontier.places(size)):
                roots[size] = merkle.Frontier.of(size, lambda *at: self._known[at]).root()
        findings, numbers = self._findings, sorted(self._numbers)
        usable = [each for each in self._kept if each.checkpoint.size in roots]
        left_out = [each for each in self._kept if each.checkpoint.size not in roots]
        covered = findings.compare(usable, self._checkpoint.size, roots)
        findings.covered, findings.left_out = bisect_left(numbers, covered), len(left_out)
        # Agreeing with those from before the run must not stand in for those that cover it.
        missed = [each for each in left_out if not usable or each.checkpoint.size > self._first]
        if missed and covered <= self._first and not findings.problems:
            raise PlayheadError(
                f"The bundle was made when its log had {self._checkpoint.size} entries, and has "
                f"none of the hashes that would link its run to {missed[0].source} or any other "
                "checkpoint given. Give one from that time or from the run's end, or verify the "
                "log itself against these."
            )
        # The rest may be of its siblings, of which a bundle knows nothing.
        findings.kept.clear()
