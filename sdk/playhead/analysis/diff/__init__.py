"""Says where two runs first differ, and why."""

from playhead.analysis.diff.as_data import as_json
from playhead.analysis.diff.comparing import compare
from playhead.analysis.diff.result import Diff, Incomparable, Pair, Parting

__all__ = ["Diff", "Incomparable", "Pair", "Parting", "as_json", "compare"]
