"""The data classes and errors of the log's interface, and the limits of its format."""

import re
import time
from dataclasses import dataclass
from typing import Any, Literal

from playhead_exporter.errors import PlayheadError

FORMAT_VERSION = 1
MAX_BODY = 256 << 20
MAX_RUN_BYTES = 4 << 30

Origin = Literal["recorded", "recovered", "derived", "received"]
"""How an entry reached its signer, from the most to the least trustworthy.

`recorded`: the signer saw it happen. `recovered`: a process with the signer's key saw it happen,
and left it in a journal. `derived`: the signer made it from another recording. `received`: it was
sent to the signer.
"""

_RUN_ID = re.compile("[0-9a-fA-F]{32}")


class TamperedError(PlayheadError):
    """The stored data differs from what was signed."""


class NewerFormatError(PlayheadError):
    """A log or bundle was written by a later version of Playhead, in an unknown format."""

    def __init__(self, subject: object, what: str) -> None:
        super().__init__(
            f"{subject} has {what}, which this version of Playhead cannot read. Upgrade Playhead."
        )


class LogBusyError(PlayheadError):
    """Another process has the log locked. Trying again later may succeed."""


class WrongKeyError(PlayheadError):
    """The signing key that was given is not the log's."""


class ErasedRunError(PlayheadError):
    """The run was erased, and the log has a signed entry that says so."""

    def __init__(self, run_id: str, time_ns: int) -> None:
        self.run_id, self.time_ns = run_id, time_ns
        when = time.strftime("%Y-%m-%d at %H:%M:%S UTC", time.gmtime(time_ns // 10**9))
        super().__init__(f"Run {run_id} was erased on {when}. The log has none of its content.")


@dataclass(frozen=True, slots=True)
class Gap:
    """A mark that part of a run could not be recorded, and why."""

    run_id: str
    reason: str


@dataclass(frozen=True, slots=True)
class RunSummary:
    """A run's row in the index. It is unsigned: `verify` checks it against the entries."""

    id: str
    name: str
    status: str
    digest: str | None
    started_ns: int
    ended_ns: int | None
    node_count: int
    tags: dict[str, Any]
    sealed: bool = True
    """False while part of the run is only in a journal."""
    derived_from: str | None = None
    """For a derived recording, the id of the run that it was made from."""
    is_startup: bool = False
    """Whether it is what a process did outside any request. Listings leave such runs out."""


@dataclass(frozen=True, slots=True)
class SignedRun:
    """A run whose entries were all checked against the key `signer`, which may be untrusted.

    `bodies` are its encoded spans. `origin` is the least trustworthy origin among its entries.
    """

    id: str
    bodies: tuple[bytes, ...]
    gaps: tuple[str, ...]
    origin: Origin
    signer: str
    linked: tuple["SignedRun", ...] = ()
    """For a run read from a bundle, the runs that its descendant processes recorded."""


@dataclass(frozen=True, slots=True)
class VerifyStep:
    """The result of one check of `verify`, such as `chain` or `signatures`."""

    name: str
    ok: bool
    detail: str


@dataclass(frozen=True, slots=True)
class VerifyReport:
    """The result of `verify`. Rely on the target only if it is both `intact` and `trusted`.

    `intact` means that every step passed, and `trusted` that trusted keys made valid signatures.
    """

    target: str
    kind: Literal["log", "bundle"]
    entries: int
    runs: int
    steps: tuple[VerifyStep, ...]
    first_bad_entry: int | None
    runs_affected: tuple[str, ...]
    signers: tuple[str, ...]
    intact: bool
    trusted: bool
    proven: tuple[str, ...]
    not_proven: tuple[str, ...]
    retired_keys: tuple[str, ...] = ()
    revoked_keys: tuple[str, ...] = ()
    """The keys in `signers` and `retired_keys` that are revoked."""
    erased_runs: int = 0
    erased: tuple[str, ...] = ()
    """The ids of the first thousand erased runs."""
    covered: int | None = None
    """How many entries the checkpoints given to `verify` confirm. None if none was given."""
    unsealed_runs: int = 0
    """How many runs have records in journals, which are not signed yet."""
    rejected_journals: tuple[str, ...] = ()
    derived: bool = False
    """Whether the bundle was made from another recording, so that its run never happened."""


@dataclass(frozen=True, slots=True)
class Head:
    """The latest signed checkpoint of one database, and the keys that it has had."""

    file: str
    origin: str
    size: int
    checkpoint: str
    key: str
    retired_keys: tuple[str, ...]


def is_run_id(value: object) -> bool:
    return isinstance(value, str) and _RUN_ID.fullmatch(value) is not None


def choose_run_id(named: object, trace_id: str) -> str:
    """Return a span's run id: `named`, the value of its run id attribute, or else its trace id."""
    return str(named).lower() if is_run_id(named) else trace_id
