"""Verifying a log or a bundle, and saying what that does and does not prove."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from playhead_exporter.log import trust
from playhead_exporter.log.audit import audit_database
from playhead_exporter.log.bundle import audit_bundle
from playhead_exporter.log.findings import Findings
from playhead_exporter.log.reader import Log
from playhead_exporter.log.records import Report, Step

# What a step that passed has shown, in a log and in a bundle.
_SHOWN = {
    "chain": (
        "each entry follows the one before, and each body matches its hash",
        "each body matches its hash, and neighbouring entries are linked",
    ),
    "tree": (
        "the entries hash to the checkpoint's root",
        "each entry has a proof that leads to the checkpoint's root",
    ),
    "signatures": ("the checkpoint is signed", "the checkpoint and the list of entries are signed"),
    "index": (
        "the index says what the entries say",
        "the entries are those in the signed list",
    ),
    "completeness": (
        "no run lacks an entry or a body",
        "the run's entries are numbered without a break",
    ),
}


def verify(
    path: str | os.PathLike[str],
    keys: Sequence[str | os.PathLike[str]] = (),
    *,
    start: Path | None = None,
    signing_key: str | None = None,
) -> Report:
    """Check a log's folder or a bundle. Damage is a failed step; what cannot be read raises.

    `keys` are verifier keys, or files of them. Without any, the keys trusted at `start` count.
    That is the current folder by default, never the target's, whose sender could put keys there.
    """
    accepted = (
        trust.given_keys(keys) if keys else trust.project_keys(start or Path.cwd(), signing_key)
    )
    findings = Findings()
    in_bundle = os.path.isfile(path)
    if in_bundle:
        for _ in audit_bundle(Path(path), findings):
            pass
    else:
        files = Log.open(path).files()
        for file in files:
            findings.where = f"{file.name}: " if len(files) > 1 else ""
            audit_database(file, findings)
    intact = not findings.problems
    signed = "signatures" not in findings.problems and not findings.cut_short
    trusted = signed and accepted.issuperset(findings.signers)
    return Report(
        target=os.fspath(path),
        kind="bundle" if in_bundle else "log",
        entries=findings.entries,
        runs=findings.runs,
        steps=tuple(_step(name, shown[in_bundle], findings) for name, shown in _SHOWN.items()),
        first_bad_entry=findings.first_bad_entry,
        runs_affected=tuple(findings.runs_affected),
        signers=tuple(dict.fromkeys(map(str, findings.signers))),
        intact=intact,
        trusted=trusted,
        proven=tuple(_proven(findings, in_bundle, trusted)) if intact else (),
        not_proven=tuple(_not_proven(findings, in_bundle, trusted)),
    )


def _step(name: str, shown: str, findings: Findings) -> Step:
    if name in findings.problems:
        first, count = findings.problems[name]
        return Step(name, False, first if count == 1 else f"{first} (and {count - 1} more)")
    if findings.cut_short:
        return Step(name, False, "not checked, since the database is damaged")
    if findings.problems and name in ("chain", "index", "completeness"):
        # A run is read only as far as its first bad entry.
        return Step(name, True, "no fault in the part that could be checked")
    return Step(name, True, shown)


def _proven(findings: Findings, in_bundle: bool, trusted: bool) -> Iterator[str]:
    signer = "a trusted key" if trusted else "the key that comes with them"
    yield f"The entries ({findings.entries}) are unchanged since {signer} signed them."
    if in_bundle:
        yield "The signer listed them as all that the run had when the bundle was made."
    else:
        yield "None was removed, inserted or moved before the last, and the index hides none."


def _not_proven(findings: Findings, in_bundle: bool, trusted: bool) -> Iterator[str]:
    if findings.problems:
        yield "That the entries are those that were signed: a step failed."
    if not trusted:
        yield "Who signed: anyone can sign with a key of their own, and no trusted key did."
    if in_bundle:
        yield "That the run got no more entries later, or that the log holds it still."
    else:
        yield "That nothing later was cut off: an older copy, or one less a sibling, verifies too."
    yield "That the key's holder did not rewrite it. Only a checkpoint kept elsewhere shows that."
    yield "That the entries and their times are true to what happened."
    if count := findings.received_entries:
        yield f"Where the received entries ({count}) came from: the signer was only sent them."
    if count := findings.incomplete_runs:
        yield f"What else happened in the runs that are incomplete ({count})."
    if count := findings.runs_with_gaps:
        yield f"What happened in the gaps of the runs that have any ({count})."
