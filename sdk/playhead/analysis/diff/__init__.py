"""Says where two runs first differ, and why."""

from playhead.analysis.diff.as_data import as_json
from playhead.analysis.diff.comparing import compare
from playhead.analysis.diff.result import Cause, Diff, Incomparable, Pair, Parting, build_id

__all__ = ["Cause", "Diff", "Incomparable", "Pair", "Parting", "as_json", "build_id", "compare"]
