"""Reads a bundle, and checks its signatures and proofs as it streams."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from itertools import chain
from pathlib import Path

import playhead_semconv as semconv
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.bundles import layout
from playhead_exporter.log.format import index, merkle, notes
from playhead_exporter.log.format.endings import RunEnding, attribute
from playhead_exporter.log.format.entries import ORIGINS, Entry, EntryKind, signed_run
from playhead_exporter.log.format.notes import Checkpoint, VerifierKey
from playhead_exporter.log.keys import KeySource
from playhead_exporter.log.storage import store
from playhead_exporter.log.storage.key_history import Lineage, lineage_of
from playhead_exporter.log.trust import Trust, project_trust
from playhead_exporter.log.types import NewerFormatError, SignedRun, TamperedError, is_run_id
from playhead_exporter.log.verification.findings import Findings

LIMIT_VARIABLE = "PLAYHEAD_UNTRUSTED_MIB"

# An untrusted bundle may expand to these MiB plus this ratio. A 200-turn chat has about 300.
_UNTRUSTED_MIB, _UNTRUSTED_RATIO = 32, 500


def read_bundle(
    path: str | os.PathLike[str], *, trust: Trust | None = None, signing_key: KeySource = None
) -> SignedRun:
    """Return a bundle's first run with its linked runs. See `read_bundle_runs`."""
    return read_bundle_runs(path, trust=trust, signing_key=signing_key)[0]


def read_bundle_runs(
    path: str | os.PathLike[str], *, trust: Trust | None = None, signing_key: KeySource = None
) -> list[SignedRun]:
    """Return a bundle's main runs with their linked runs, checked against the key in the bundle.

    `trust` (by default the current folder's) only lifts the size limit for untrusted signers.
    """
    findings = Findings()
    entries: defaultdict[bytes, list[Entry]] = defaultdict(list)
    for entry in audit_bundle(Path(path), findings, trust, signing_key):
        if findings.problems:
            break
        if entry.leaf.kind != EntryKind.ROTATION:
            entries[entry.leaf.run_id].append(entry)
    for problem, _ in findings.problems.values():
        raise TamperedError(
            f"The bundle {path} was changed after it was signed: {problem}. "
            "Export it again from its log."
        )
    signer = str(findings.lineages[0][-1])
    runs = {id: signed_run(id.hex(), each, signer) for id, each in entries.items()}
    return [
        replace(runs[main], linked=tuple(run for id, run in runs.items() if id in family))
        for main, family in findings.bundle.families.items()
    ]


def audit_bundle(
    path: Path, findings: Findings, trust: Trust | None, signing_key: KeySource = None
) -> Iterator[Entry]:
    """Check and yield a bundle's entries. Rely on them only if `findings` ends with no problem."""
    logs: dict[Checkpoint | None, _Comparison] = {}
    parents: dict[bytes, str | None] = {}
    startups: dict[bytes, set[str]] = {}
    listed: list[str] = []
    size, limit = 0, _ExpansionLimit(path, findings, trust, signing_key)
    facts, signed_list = findings.bundle, None
    with layout.opened(path) as contents:
        facts.has_list = contents.signed_list is not None
        for place, section in enumerate(contents.sections):
            checkpoint, lineage = _check_checkpoint(contents.key, section, findings)
            if not place:
                findings.meter.begin(1, section.count)
            if not place and contents.signed_list is not None and lineage:
                try:
                    signed_list = notes.open_note(contents.signed_list, lineage[-1])
                except ValueError as error:
                    findings.fail("signatures", str(error), None, section.run_id)
                    lineage = ()
            if checkpoint not in logs:
                logs[checkpoint] = _Comparison(checkpoint, lineage, findings)
                findings.lineages += [lineage] if lineage else []
            limit.require(size := size + layout.counted_size(section, place))
            is_sorted = not facts.has_list and place not in (0, contents.main_runs)
            if place < contents.main_runs and not facts.has_list:
                facts.endings[section.run_id] = RunEnding()
            if section.run_id in parents:
                findings.fail("completeness", "a run is there twice", None, section.run_id)
            elif is_sorted and section.run_id < next(reversed(parents)):
                findings.fail("completeness", "the runs are out of order", None, section.run_id)
            leaves, parents[section.run_id], startups[section.run_id] = yield from _audit_run(
                section, checkpoint, logs[checkpoint], findings
            )
            if checkpoint:
                listed.append(layout.list_text(checkpoint, section.run_id, section.count, leaves))
    facts.families = _families(list(parents)[: contents.main_runs], parents, startups)
    first, facts.linked_runs = next(iter(parents)), len(parents) - len(facts.families)
    if not facts.has_list:
        # Only a run's own end can show that nothing was cut off before it.
        for run_id, ending in facts.endings.items():
            reason = ending.unfinished_reason
            if reason and not (findings.problems or findings.unknown_entries):
                problem = f"there is no signed list, and the run is not finished: {reason}"
                findings.fail("completeness", problem, None, run_id)
    elif signed_list is None:
        findings.fail("index", "there is no signed list to compare the entries with")
    elif signed_list != layout.joined_list(listed, contents.main_runs):
        findings.fail("index", "the entries are not those in the signed list", None, first)
    if findings.unknown_entries and not findings.problems:
        raise NewerFormatError(path, "a kind of entry")
    # The root of a run with a bad entry may not have been read.
    reached = set(facts.families).union(*facts.families.values())
    for stray in () if findings.problems else [id for id in parents if id not in reached]:
        findings.fail("completeness", f"run {stray.hex()} is not linked to the first", None, stray)
    for kept in () if findings.problems else logs.values():
        kept.compare()


def _audit_run(
    section: layout.Section, checkpoint: Checkpoint | None, kept: "_Comparison", findings: Findings
) -> Generator[Entry, None, tuple[bytes, str | None, set[str]]]:
    """Check and yield one run's entries.

    Return the hash of its leaves, its parent run's id, and the ids of its start-up runs.
    """
    run_id = section.run_id
    facts, ending = findings.bundle, findings.bundle.endings.get(run_id)
    findings.runs += 1
    findings.entries += section.count
    leaves, row, span_ids = sha256(), index.RunRow(), set[bytes]()
    before = parent = None
    startup: set[str] = set()
    entries = chain(section.rotations, section.entries)
    for position, (entry, proof) in enumerate(entries, -len(section.rotations)):
        findings.meter.step()
        leaves.update(bytes(entry.leaf))
        findings.count_leaf(entry.leaf)
        problems = list(_problems(entry, proof, checkpoint, before if position else None))
        if position >= 0 and entry.leaf.is_supported:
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
            kept.learn(entry, proof)
            parent = parent or _parent_named_by(entry)
            startup.update(_startup_named_by(entry))
            if ending and entry.leaf.is_supported:
                ending.add(entry)
            if entry.leaf.origin == ORIGINS["derived"]:
                facts.is_derived, facts.source = True, facts.source or _source_named_by(entry)
        before = entry.number, merkle.hash_leaf(bytes(entry.leaf))
        yield entry
    findings.count_run(run_id, row)
    return leaves.digest(), parent, startup


def _parent_named_by(entry: Entry) -> str | None:
    is_span = entry.leaf.is_supported and entry.leaf.kind == EntryKind.SPAN
    # Few spans hold the attribute's name, and looking for it is far cheaper than parsing.
    if not is_span or semconv.RUN_STARTED_BY.encode() not in entry.body:
        return None
    span = index.read_facts(entry.body)
    in_child = span.is_root and semconv.RUN_STARTED_BY in span.texts
    return span.texts.get(semconv.RUN_LINK) if in_child else None


def _startup_named_by(entry: Entry) -> list[str]:
    if not (entry.leaf.is_supported and entry.leaf.kind == EntryKind.SPAN):
        return []
    listed = attribute(entry.body, semconv.RUN_STARTUP).array_value.values
    return [each.string_value for each in listed]


def _source_named_by(entry: Entry) -> str | None:
    if not (entry.leaf.is_supported and entry.leaf.kind == EntryKind.SPAN):
        return None
    source = attribute(entry.body, semconv.RUN_DERIVED_FROM).string_value
    return source if is_run_id(source) else None


def _families(
    main_runs: Sequence[bytes],
    parents: Mapping[bytes, str | None],
    startups: Mapping[bytes, set[str]],
) -> dict[bytes, set[bytes]]:
    """Return each main run with the runs of its descendants, and all their start-up runs."""
    children: defaultdict[str | None, list[bytes]] = defaultdict(list)
    for run_id in parents.keys() - main_runs:
        children[parents[run_id]].append(run_id)
    by_text = {run_id.hex(): run_id for run_id in parents}
    for run_id, listed in startups.items():
        children[run_id.hex()] += [by_text[each] for each in listed if each in by_text]
    families: dict[bytes, set[bytes]] = {main: set() for main in main_runs}
    for main, family in families.items():
        ahead = [main]
        while ahead:
            found = set(children[ahead.pop().hex()]) - family - {main}
            family |= found
            ahead += found
    return families


def _check_checkpoint(
    key_text: str, section: layout.Section, findings: Findings
) -> tuple[Checkpoint | None, Lineage]:
    """Return a section's checkpoint and its log's keys, or no keys if a signature is invalid."""
    checkpoint = None
    try:
        checkpoint = Checkpoint.parse(notes.unverified_text(section.note))
        key = VerifierKey.parse(key_text)
        notes.open_note(section.note, key)
        rotations = [entry for entry, _ in section.rotations]
        return checkpoint, lineage_of(rotations, checkpoint.origin, key)
    except (ValueError, store.DamagedLogError) as error:
        findings.fail("signatures", str(error), None, section.run_id)
        return checkpoint, ()


@dataclass
class _ExpansionLimit:
    """Limits the decompressed size of a bundle whose signer is not trusted."""

    path: Path
    findings: Findings
    trust: Trust | None
    signing_key: KeySource

    def require(self, size: int) -> None:
        if size > self._untrusted_limit and not self._is_trusted:
            mebibytes = -(-size >> 20)
            raise PlayheadError(
                f"The bundle {self.path} expands to {mebibytes} MiB, far more than its size, and "
                f"its signer is not trusted. To read it all the same, set "
                f"{LIMIT_VARIABLE}={mebibytes}."
            )

    @cached_property
    def _untrusted_limit(self) -> int:
        setting = os.environ.get(LIMIT_VARIABLE) or str(_UNTRUSTED_MIB)
        if not (setting.isascii() and setting.isdigit()):
            raise PlayheadError(f"{LIMIT_VARIABLE} must be a whole number of MiB, not {setting!r}.")
        return (int(setting) << 20) + _UNTRUSTED_RATIO * self.path.stat().st_size

    @cached_property
    def _is_trusted(self) -> bool:
        trust = self.trust or project_trust(Path.cwd(), self.signing_key)
        return any(map(trust.accepts, self.findings.lineages))


def _problems(
    entry: Entry,
    proof: list[bytes],
    checkpoint: Checkpoint | None,
    before: tuple[int, bytes] | None,
) -> Iterator[tuple[str, str]]:
    """Yield (check, message) for each check that an entry fails: "chain" or "tree".

    `before` is the previous entry's number and leaf hash.
    """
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


class _Comparison:
    """Checks a bundle against the user's checkpoints, with the tree hashes found in its proofs."""

    def __init__(self, checkpoint: Checkpoint | None, lineage: Lineage, findings: Findings) -> None:
        self._checkpoint, self._lineage, self._findings = checkpoint, lineage, findings
        self._kept = findings.kept.get(checkpoint.origin, []) if checkpoint else []
        sizes = {each.checkpoint.size for each in self._kept}
        self._wanted = {place for size in sizes for place in merkle.Frontier.places(size)}
        self._known: dict[tuple[int, int], bytes] = {}
        self._numbers: list[int] = []
        self._first = checkpoint.size if checkpoint else 0

    def learn(self, entry: Entry, proof: list[bytes]) -> None:
        if self._kept and self._checkpoint:
            self._numbers.append(entry.number)
            if entry.leaf.kind != EntryKind.ROTATION:
                self._first = min(self._first, entry.number)
            leaf_hash = merkle.hash_leaf(bytes(entry.leaf))
            shown = merkle.subtrees_in_proof(entry.number, self._checkpoint.size, leaf_hash, proof)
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
        not_compared = [each for each in self._kept if each.checkpoint.size not in roots]
        covered = findings.compare(usable, self._checkpoint.size, roots, self._lineage)
        findings.covered += bisect_left(numbers, covered)
        findings.not_compared += len(not_compared)
        # Agreeing with checkpoints older than the run must not pass for a check of the run.
        missed = [each for each in not_compared if not usable or each.checkpoint.size > self._first]
        if missed and covered <= self._first and not findings.problems:
            raise PlayheadError(
                f"The bundle was made when its log had {self._checkpoint.size} entries, and has "
                f"none of the hashes that would link its run to {missed[0].source} or any other "
                "checkpoint given. Give one from that time or from the run's end, or verify the "
                "log itself against these."
            )
        # The other checkpoints may be of sibling databases, of which a bundle knows nothing.
        findings.kept.clear()
