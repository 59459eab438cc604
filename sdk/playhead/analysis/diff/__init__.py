"""Says where two runs first differ, and why."""

from playhead.analysis.diff.compare import compare
from playhead.analysis.diff.json_report import as_json
from playhead.analysis.diff.result import Diff, IncomparableError, Pair, Parting

__all__ = ["Diff", "IncomparableError", "Pair", "Parting", "as_json", "compare"]
