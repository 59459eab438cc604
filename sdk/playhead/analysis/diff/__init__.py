"""`playhead diff`: finds where two runs, A and B, first differ, and names the cause.

The entry point is `compare`, which returns a `Diff` (`result.py`). Read the steps in this order:

1. `calls.py` prepares each node for comparison, using `replies.py` and `noise.py`.
2. `alignment.py` pairs the calls of A with those of B.
3. `events.py` lists the pairs' differences in time order, using `changes.py`.
4. `causes.py` picks the first that matters, and looks for its cause with `answers.py`, `entropy.py`
   and `arrival_order.py`.
"""

from playhead.analysis.diff.compare import compare
from playhead.analysis.diff.result import Diff, IncomparableError, Pair, TokenSplit, as_json

__all__ = ["Diff", "IncomparableError", "Pair", "TokenSplit", "as_json", "compare"]
