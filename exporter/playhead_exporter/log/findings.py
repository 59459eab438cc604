"""What the steps of a verification have found so far."""

from dataclasses import dataclass, field

from playhead_exporter.log.index import RunRow
from playhead_exporter.log.notes import VerifierKey

_MAX_RUNS_NAMED = 1000


@dataclass
class Findings:
    """Counts, and the first problem of each step, so that memory does not grow with damage."""

    entries: int = 0
    runs: int = 0
    incomplete_runs: int = 0
    runs_with_gaps: int = 0
    received_entries: int = 0
    unknown_entries: int = 0
    # Only keys whose signatures were checked.
    signers: list[VerifierKey] = field(default_factory=list)
    problems: dict[str, tuple[str, int]] = field(default_factory=dict)
    first_bad_entry: int | None = None
    runs_affected: dict[str, None] = field(default_factory=dict)
    cut_short: bool = False
    # Starts each message, where there are sibling logs to tell apart.
    where: str = ""

    def fail(
        self, step: str, problem: str, entry: int | None = None, run_id: bytes | None = None
    ) -> None:
        first, count = self.problems.get(step, (self.where + problem, 0))
        self.problems[step] = first, count + 1
        if entry is not None and (self.first_bad_entry is None or entry < self.first_bad_entry):
            self.first_bad_entry = entry
        if run_id and len(self.runs_affected) < _MAX_RUNS_NAMED:
            self.runs_affected[run_id.hex()] = None

    def count_run(self, row: RunRow) -> None:
        self.incomplete_runs += row.status == "incomplete"
        self.runs_with_gaps += row.has_gap
