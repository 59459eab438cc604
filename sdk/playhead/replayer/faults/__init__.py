"""The catalogue of faults: what to serve in place of a recorded node.

A new fault is a `Kind` in a file of its own, and a line in `table.py`.
"""

from playhead.replayer.faults.custom import register_fault
from playhead.replayer.faults.fault import Fault, parse
from playhead.replayer.faults.kind import InvalidFaultError
from playhead.replayer.faults.table import applicable, kinds

__all__ = ["Fault", "InvalidFaultError", "applicable", "kinds", "parse", "register_fault"]
