"""The running results of a verification, and the reporting of its progress."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path

from playhead_exporter.log.checkpoints import SavedCheckpoint
from playhead_exporter.log.format.endings import RunEnding
from playhead_exporter.log.format.entries import ORIGINS, Leaf
from playhead_exporter.log.format.index import RunRow
from playhead_exporter.log.storage.key_history import Lineage

_MAX_RUNS_NAMED = 1000
_STEPS_PER_REPORT = 256

Progress = Callable[[float], object]
"""A callback that gets the fraction of the work that is done, from 0 to 1."""


class Meter:
    """Reports progress between the fractions `start` and `end`, in weighted stages of steps."""

    def __init__(self, progress: Progress | None = None, start: float = 0, end: float = 1) -> None:
        self._progress = progress
        self._start, self._width = start, end - start
        self._before = self._share = 0.0
        self._steps, self._taken = 1, 0

    @classmethod
    def for_each(cls, files: Sequence[Path], progress: Progress | None) -> list["Meter"]:
        """Return a meter for each file, with a share of the whole in proportion to its size."""
        ends = list(accumulate(map(_size, files), initial=0))
        return [cls(progress, start / ends[-1], end / ends[-1]) for start, end in pairwise(ends)]

    def begin(self, share: float, steps: int = 1) -> None:
        self._before += self._share
        self._share, self._steps, self._taken = share, max(steps, 1), 0
        self._report()

    def step(self) -> None:
        self._taken += 1
        if not self._taken % _STEPS_PER_REPORT:
            self._report()

    def _report(self) -> None:
        if self._progress:
            # A damaged log may have more steps than it says.
            done = self._before + self._share * min(self._taken / self._steps, 1)
            self._progress(min(self._start + self._width * done, 1))


def _size(file: Path) -> int:
    with suppress(OSError):  # Reading the file will say what is wrong.
        return file.stat().st_size or 1
    return 1


@dataclass
class BundleFacts:
    """The facts about a bundle that decide what it proves, filled in as it is read."""

    has_list: bool = True
    linked_runs: int = 0
    families: dict[bytes, set[bytes]] = field(default_factory=dict)
    """The id of each main run, with the ids of its linked runs."""
    endings: dict[bytes, RunEnding] = field(default_factory=dict)
    """Whether each main run is finished. Only tracked if the bundle has no signed list."""
    is_derived: bool = False
    source: str | None = None
    """For a derived bundle, the id of the run that it says it was made from."""


@dataclass
class Findings:
    """What `verify` has found so far. To bound memory, each check keeps only its first problem."""

    entries: int = 0
    runs: int = 0
    incomplete_runs: int = 0
    runs_with_gaps: int = 0
    received_entries: int = 0
    recovered_entries: int = 0
    unknown_entries: int = 0
    erased_runs: int = 0
    erased: list[str] = field(default_factory=list)
    erased_by_siblings: int = 0
    # The keys of the siblings that signed the erasures counted above.
    erasers: list[Lineage] = field(default_factory=list)
    unwiped: bool = False
    unsealed_runs: int = 0
    rejected_journals: list[str] = field(default_factory=list)
    # The database file for each log name.
    origins: dict[str, str] = field(default_factory=dict)
    # Only keys whose signatures were checked.
    lineages: list[Lineage] = field(default_factory=list)
    # The user's checkpoints that are yet to be compared, by the name of their log.
    kept: dict[str, list[SavedCheckpoint]] = field(default_factory=dict)
    agreeing: int = 0
    not_compared: int = 0
    covered: int = 0
    problems: dict[str, tuple[str, int]] = field(default_factory=dict)
    first_bad_entry: int | None = None
    runs_affected: dict[str, None] = field(default_factory=dict)
    aborted: bool = False
    # A prefix for each message that names the database, if there are several.
    where: str = ""
    meter: Meter = field(default_factory=Meter)
    bundle: BundleFacts = field(default_factory=BundleFacts)

    def fail(
        self, step: str, problem: str, entry: int | None = None, run_id: bytes | None = None
    ) -> None:
        first, count = self.problems.get(step, (self.where + problem, 0))
        self.problems[step] = first, count + 1
        if entry is not None and (self.first_bad_entry is None or entry < self.first_bad_entry):
            self.first_bad_entry = entry
        if run_id and len(self.runs_affected) < _MAX_RUNS_NAMED:
            self.runs_affected[run_id.hex()] = None

    def compare(
        self, kept: list[SavedCheckpoint], size: int, roots: Mapping[int, bytes], keys: Lineage
    ) -> int:
        """Compare the user's checkpoints `kept` with a log. Return how many entries they confirm.

        `size` is the log's entry count, `roots` maps sizes to Merkle roots, `keys` are its signers.
        """
        covered = 0
        for each in kept:
            if problem := each.problem(size, roots, keys):
                self.fail("checkpoint", problem, size if each.checkpoint.size > size else None)
            else:
                self.agreeing += 1
                covered = max(covered, each.checkpoint.size)
        return covered

    def count_leaf(self, leaf: Leaf) -> None:
        self.unknown_entries += not leaf.is_supported
        self.received_entries += leaf.origin == ORIGINS["received"]
        self.recovered_entries += leaf.origin == ORIGINS["recovered"]

    def count_run(self, run_id: bytes, row: RunRow) -> None:
        if row.status == "erased":
            self.erased_runs += 1
            if len(self.erased) < _MAX_RUNS_NAMED:
                self.erased.append(run_id.hex())
        self.incomplete_runs += row.status == "incomplete"
        self.runs_with_gaps += row.has_gap
