"""Verifies a log or a bundle, and reports what that does and does not prove.

`verify` takes these steps:

1. Load the trusted keys and the checkpoints that were kept elsewhere.
2. Check the bundle, or each database of each log.
3. Turn the findings into one result for each check: those in `_PASS_TEXTS`, and `checkpoint`.
4. Decide whether the signers are trusted.
5. Say what is proven and what is not.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.checkpoints import read_checkpoints
from playhead_exporter.log.format.notes import VerifierKey
from playhead_exporter.log.journal.files import REJECTED, journal_files
from playhead_exporter.log.journal.reader import unsealed_runs
from playhead_exporter.log.reader import Log
from playhead_exporter.log.trust import trust_for
from playhead_exporter.log.types import VerifyReport, VerifyStep
from playhead_exporter.log.verification.bundle import audit_bundle
from playhead_exporter.log.verification.database import audit_database
from playhead_exporter.log.verification.findings import BundleFacts, Findings, Meter, Progress

# What each check shows if it passes: in a log, and in a bundle.
_PASS_TEXTS = {
    "chain": (
        "each entry follows the one before, and each body matches its hash",
        "each body matches its hash, and neighbouring entries are linked",
    ),
    "tree": (
        "the entries hash to the checkpoint's root",
        "each entry has a proof that leads to the checkpoint's root",
    ),
    "signatures": ("the checkpoint is signed", "the checkpoint and the list of entries are signed"),
    "index": ("the index says what the entries say", "the entries are those in the signed list"),
    "completeness": (
        "no run lacks an entry or a body",
        "the run's entries are numbered without a break",
    ),
}
# The texts that differ for a bundle with no signed list.
_PASS_TEXTS_WITHOUT_LIST = {
    "signatures": "the checkpoint is signed",
    "index": "nothing to compare: the bundle has no signed list",
    "completeness": "the run's entries are numbered without a break, and it is finished",
}


def verify(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    keys: Sequence[str | os.PathLike[str]] = (),
    *,
    checkpoints: Sequence[str | os.PathLike[str]] = (),
    start: Path | None = None,
    signing_key: str | None = None,
    progress: Progress | None = None,
) -> VerifyReport:
    """Verify a bundle, or one or more logs. Tampering fails a step, and unreadable input raises.

    `keys` are the trusted verifier keys, or files of them. By default, they are those of the
    project at `start` (the current folder), never of the target's folder, where its sender could
    put keys. `checkpoints` are files of checkpoints that were kept elsewhere, or folders of them.
    `progress` is called now and then with the fraction that is done.
    """
    # 1. Load the trusted keys and the checkpoints that were kept elsewhere.
    trust = trust_for(keys, start or Path.cwd(), signing_key)
    findings = Findings(meter=Meter(progress))
    # Read before the log, which may grow: a newer checkpoint would make the log look truncated.
    for kept in read_checkpoints(checkpoints):
        findings.kept.setdefault(kept.checkpoint.origin, []).append(kept)

    # 2. Check the bundle, or each database of each log.
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    in_bundle = any(map(os.path.isfile, paths))
    if not paths or (in_bundle and len(paths) > 1):
        raise PlayheadError("Name one bundle, or any number of logs. Each bundle verifies alone.")
    if in_bundle:
        for _ in audit_bundle(Path(paths[0]), findings, trust):
            pass
    else:
        logs = list(map(Log.open, paths))
        for log in logs:
            findings.unsealed_runs += len(unsealed_runs(log.path))
            findings.rejected_journals += map(str, journal_files(log.path, REJECTED))
        files = [file for log in logs for file in log.files()]
        for file, meter in zip(files, Meter.for_each(files, progress), strict=True):
            findings.meter = meter
            findings.where = f"{file if paths[1:] else file.name}: " if files[1:] else ""
            audit_database(file, findings)
    if progress:
        progress(1)

    # 3. Turn the findings into one result for each check.
    shown = {name: words[in_bundle] for name, words in _PASS_TEXTS.items()}
    if not findings.bundle.has_list:
        shown |= _PASS_TEXTS_WITHOUT_LIST
    steps = [_step(name, words, findings) for name, words in shown.items()]
    if checkpoints:
        steps.append(_checkpoint_step(findings))
    intact = not findings.problems

    # 4. Decide whether the signers are trusted.
    signed = "signatures" not in findings.problems and not findings.aborted
    trusted = signed and all(map(trust.accepts, (*findings.lineages, *findings.erasers)))
    revoked = [key for lineage in findings.lineages for key in lineage if key in trust.revoked]

    # 5. Say what is proven and what is not.
    return VerifyReport(
        target=", ".join(os.fspath(each) for each in paths),
        kind="bundle" if in_bundle else "log",
        entries=findings.entries,
        runs=findings.runs,
        steps=tuple(steps),
        first_bad_entry=findings.first_bad_entry,
        runs_affected=tuple(findings.runs_affected),
        unsealed_runs=findings.unsealed_runs,
        rejected_journals=tuple(findings.rejected_journals),
        signers=_texts(lineage[-1] for lineage in findings.lineages),
        intact=intact,
        trusted=trusted,
        proven=tuple(_proven(findings, in_bundle, trusted)) if intact else (),
        not_proven=tuple(_not_proven(findings, in_bundle, trusted, bool(revoked))),
        retired_keys=_texts(key for lineage in findings.lineages for key in lineage[:-1]),
        revoked_keys=_texts(revoked),
        erased_runs=findings.erased_runs,
        erased=tuple(findings.erased),
        covered=(findings.covered if intact else 0) if checkpoints else None,
        derived=findings.bundle.is_derived,
    )


def _texts(keys: Iterable[VerifierKey]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, keys)))


def _step(name: str, shown: str, findings: Findings) -> VerifyStep:
    if name in findings.problems:
        first, count = findings.problems[name]
        return VerifyStep(name, False, first if count == 1 else f"{first} (and {count - 1} more)")
    if findings.aborted:
        return VerifyStep(name, False, "not checked, since the database is damaged")
    if findings.problems.keys() - {"checkpoint"} and name in ("chain", "index", "completeness"):
        # A run is read only as far as its first bad entry.
        return VerifyStep(name, True, "no fault in the part that could be checked")
    return VerifyStep(name, True, shown)


def _checkpoint_step(findings: Findings) -> VerifyStep:
    if findings.problems and "checkpoint" not in findings.problems:
        return VerifyStep("checkpoint", False, "not relied on, since another step failed")
    findings.where = ""
    for origin, kept in findings.kept.items():
        problem = f"{kept[0].source} is of the log {origin}, which is not here"
        findings.fail("checkpoint", f"{problem}: it was removed or replaced, or is another log")
    covered = f"{findings.covered} of the {findings.entries} entries are covered"
    if count := findings.not_compared:
        covered += f"; {count} more could not be compared with a bundle"
    shown = f"{findings.agreeing} kept elsewhere, in agreement; {covered}"
    return _step("checkpoint", shown, findings)


def _proven(findings: Findings, in_bundle: bool, trusted: bool) -> Iterator[str]:
    signer = "a trusted key" if trusted else "the key that comes with them"
    yield f"The entries ({findings.entries}) are unchanged since {signer} signed them."
    if in_bundle:
        yield from _proven_by_bundle(findings.bundle)
    else:
        yield "None was removed, inserted or moved before the last, and the index hides none."
    if count := findings.covered:
        yield (
            f"Those that a checkpoint kept elsewhere covers ({count}) were neither rewritten "
            "nor cut off since it was made, even by the key's holder."
        )
    if count := sum(len(lineage) - 1 for lineage in findings.lineages):
        yield f"At each key rotation ({count}), the old key and the new one both signed."
    if count := findings.erased_runs:
        yield f"A signed entry records each erasure ({count}), and no other body is missing."


def _not_proven(
    findings: Findings, in_bundle: bool, trusted: bool, has_revoked_key: bool
) -> Iterator[str]:
    if findings.problems:
        yield "That the entries are those that were signed: a step failed."
    if not trusted:
        yield "Who signed: anyone can sign with a key of their own, and no trusted key did."
    elif has_revoked_key:
        yield "That whoever had the revoked key changed nothing before it was rotated away."
    yield from _beyond_checkpoints(findings, in_bundle)
    yield "That the entries and their times are true to what happened."
    if count := findings.received_entries:
        yield f"Where the received entries ({count}) came from: the signer was only sent them."
    if count := findings.recovered_entries:
        yield (
            f"That the journals of the recovered entries ({count}) were whole: their writers "
            "died, and a journal's last records can be cut off unseen."
        )
    if count := findings.unsealed_runs:
        yield f"Anything that is not sealed yet: runs ({count}) have records in journals."
    for name in map(os.path.basename, findings.rejected_journals):
        yield f"What the journal {name} holds. It was edited or planted, and was rejected."
    if count := findings.erased_by_siblings:
        yield f"That their own signer agreed to the erasures that a sibling records ({count})."
    if count := findings.incomplete_runs:
        yield f"What else happened in the runs that are incomplete ({count})."
    if count := findings.runs_with_gaps:
        yield f"What happened in the gaps of the runs that have any ({count})."
    if count := findings.erased_runs:
        yield f"What the erased runs ({count}) held, or that no copy of them is left elsewhere."
        if findings.unwiped:
            yield (
                "That the erased bytes are gone from the log's files: an erasure is "
                f"unfinished. `playhead erase {findings.erased[-1]}` finishes it."
            )


def _beyond_checkpoints(findings: Findings, in_bundle: bool) -> Iterator[str]:
    covered = 0 if findings.problems else findings.covered
    if in_bundle:
        yield from _not_proven_by_bundle(findings.bundle)
    elif covered:
        yield "That nothing was cut off that came after the newest checkpoint given."
    else:
        yield "That nothing later was cut off: an older copy, or one less a sibling, verifies too."
    if not covered:
        yield (
            "That the key's holder did not rewrite it. That takes --checkpoint, with one that "
            "was kept elsewhere, covers its entries and agrees with them."
        )
    elif rest := findings.entries - covered:
        yield f"That the key's holder did not rewrite the entries that none covers ({rest})."


def _proven_by_bundle(bundle: BundleFacts) -> Iterator[str]:
    count, is_one = bundle.linked_runs, len(bundle.families) <= 1
    run, it = ("the run", "it") if is_one else ("each run", "one of the other runs")
    if bundle.has_list:
        yield f"The signer listed them as all that {run} had when the bundle was made."
        if count:
            yield f"The signer listed the linked runs ({count}) with it, and each leads to {it}."
        return
    yield f"No entry is missing, added or moved from {run}'s start to its end."
    if counted := sum(ending.counted or 0 for ending in bundle.endings.values()):
        yield f"Each node that {run} counted at its end ({counted}) is there."
    if count:
        yield (
            f"Each linked run ({count}) leads to {it}, and lacks no entry before the last one "
            "that is there."
        )


def _not_proven_by_bundle(bundle: BundleFacts) -> Iterator[str]:
    if len(bundle.families) > 1:
        yield "That these are all the runs of a session or a user."
    if bundle.is_derived:
        source = f"run {bundle.source}" if bundle.source else "another recording"
        yield f"That this run happened: it is derived. Its signer made it from {source}."
        yield "Anything about that source: what it held, who signed it, or what was changed."
    if bundle.has_list:
        yield "That the run got no more entries later, or that the log holds it still."
        if bundle.linked_runs:
            yield "That its child processes recorded no runs but those in the bundle."
        return
    yield (
        "That no entry from after a run's end was left out, such as a late result or a gap: "
        "the bundle has no signed list, so anyone may have put it together."
    )
    yield (
        "That no linked run, or the end of one, was left out. A replay does not check the "
        "code of a child program whose linked run is missing."
    )
    yield "That the log had no earlier keys than those shown."
    yield "That the log holds the run still."
