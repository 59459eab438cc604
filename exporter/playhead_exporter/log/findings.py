"""What the steps of a verification have found so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from playhead_exporter.log.bundle_claims import BundleClaims
from playhead_exporter.log.index import RunRow
from playhead_exporter.log.kept import Kept
from playhead_exporter.log.lineage import Lineage
from playhead_exporter.log.metering import Meter

_MAX_RUNS_NAMED = 1000


@dataclass
class Findings:
    """Counts, and the first problem of each step, so that memory does not grow with damage."""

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
    # The keys of the siblings that signed those erasures.
    erasers: list[Lineage] = field(default_factory=list)
    unwiped: bool = False
    unsealed_runs: int = 0
    rejected_journals: list[str] = field(default_factory=list)
    # The file of each log's name.
    origins: dict[str, str] = field(default_factory=dict)
    # Only keys whose signatures were checked.
    lineages: list[Lineage] = field(default_factory=list)
    # The checkpoints from elsewhere that are yet to be compared, by the name of their log.
    kept: dict[str, list[Kept]] = field(default_factory=dict)
    agreeing: int = 0
    left_out: int = 0
    covered: int = 0
    problems: dict[str, tuple[str, int]] = field(default_factory=dict)
    first_bad_entry: int | None = None
    runs_affected: dict[str, None] = field(default_factory=dict)
    cut_short: bool = False
    # Starts each message, where there are sibling logs to tell apart.
    where: str = ""
    meter: Meter = field(default_factory=Meter)
    bundle: BundleClaims = field(default_factory=BundleClaims)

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
        self, kept: Sequence[Kept], size: int, roots: Mapping[int, bytes], lineage: Lineage
    ) -> int:
        """How many entries of a log, whose keys are `lineage`, the checkpoints show unchanged."""
        covered = 0
        for each in kept:
            if problem := each.problem(size, roots, lineage):
                self.fail("checkpoint", problem, size if each.checkpoint.size > size else None)
            else:
                self.agreeing += 1
                covered = max(covered, each.checkpoint.size)
        return covered

    def count_run(self, run_id: bytes, row: RunRow) -> None:
        if row.status == "erased":
            self.erased_runs += 1
            self.erased += [run_id.hex()] * (len(self.erased) < _MAX_RUNS_NAMED)
        self.incomplete_runs += row.status == "incomplete"
        self.runs_with_gaps += row.has_gap
