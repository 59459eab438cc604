"""Describes what has been verified about a run's signature, and what has not.

These texts go into files that are sent to others, so they name no path and no other run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from playhead.envelope.recording import Recording
from playhead.runtime.record_session import current_settings
from playhead.runtime.settings import current_folder
from playhead.runtime.sources.locations import BundleSource, LogSource, RunSource
from playhead_exporter import log as signed_log
from playhead_exporter.log.format.notes import VerifierKey

Verdict = Literal["verified", "untrusted", "revoked", "unsigned", "tampered"]


@dataclass(frozen=True)
class SignatureStatus:
    """The result of verifying a signature, with what it does and does not prove."""

    verdict: Verdict
    signers: tuple[str, ...] = ()
    proven: tuple[str, ...] = ()
    not_proven: tuple[str, ...] = ()
    steps: tuple[signed_log.VerifyStep, ...] = ()
    derived: bool = False
    """Whether the run was made from another recording, and so never happened as shown."""


UNSIGNED = SignatureStatus("unsigned", not_proven=("That it is as it was made, or who made it.",))
TAMPERED = SignatureStatus("tampered", not_proven=("That the entries are those that were signed.",))


def of_run(recording: Recording, source: RunSource | None, keys: Sequence[str]) -> SignatureStatus:
    """Return the signature status of a run read from `source`, trusting only `keys` if given."""
    status = UNSIGNED
    if recording.signer and isinstance(source, BundleSource):
        status = of_whole(source.path, keys)
    elif recording.signer and isinstance(source, LogSource):
        status = _in_log(recording, recording.signer, source.log, keys)
    return replace(status, derived=status.derived or bool(recording.derived_from))


def of_whole(path: Path, keys: Sequence[str]) -> SignatureStatus:
    """Return the status of a whole log or bundle, as `playhead verify` finds it."""
    report = signed_log.verify([str(path)], keys, signing_key=current_settings().signing_key)
    revoked = bool(set(report.signers) & set(report.revoked_keys))
    verdict = _verdict(report.trusted, revoked) if report.intact else "tampered"
    claims = report.proven, report.not_proven
    return SignatureStatus(verdict, report.signers, *claims, report.steps, report.derived)


def _in_log(
    run: Recording, signer: str, log: signed_log.Log, keys: Sequence[str]
) -> SignatureStatus:
    """Return a run's signature status without verifying the whole log, which may be too slow."""
    trust = signed_log.trust_for(keys, current_folder(), current_settings().signing_key)
    earlier = next((head.retired_keys for head in log.heads() if head.key == signer), ())
    lineage = tuple(map(VerifierKey.parse, (*earlier, signer)))
    trusted = trust.accepts(lineage)
    received = run.origin == "received"
    doubts = {
        "Who signed: anyone can sign with a key of their own, and no trusted key did.": not trusted,
        "That whoever had a revoked key changed nothing before it was rotated away.": (
            trusted and not trust.revoked.isdisjoint(lineage)
        ),
        "That the rest of the log is intact, or that it hides no entry of this run. "
        "`playhead verify` checks that.": True,
        "That nothing later was cut off, or that the key's holder did not rewrite the log. "
        "That takes a checkpoint kept elsewhere.": True,
        "That the entries and their times are true to what happened.": True,
        "Where the entries came from: the signer was only sent them.": received,
        "What else happened in the run, which is incomplete.": run.status == "incomplete",
        "What happened in the run's gaps.": bool(run.gaps),
    }
    who = "a trusted key" if trusted else "the key that comes with them"
    return SignatureStatus(
        _verdict(trusted, lineage[-1] in trust.revoked),
        (signer,),
        (f"The entries shown are unchanged since {who} signed them.",),
        tuple(doubt for doubt, holds in doubts.items() if holds),
    )


def _verdict(trusted: bool, revoked: bool) -> Verdict:
    return "revoked" if revoked else "verified" if trusted else "untrusted"
