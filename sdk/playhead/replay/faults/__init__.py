"""The catalogue of faults: what to serve in place of a recorded node.

A new fault is a `Kind` in a file of its own, and a line in `table.py`.
"""

from playhead.replay.faults.fault import Fault, parse
from playhead.replay.faults.kind import BadFault
from playhead.replay.faults.own import register_fault
from playhead.replay.faults.table import applicable, kinds

__all__ = ["BadFault", "Fault", "applicable", "kinds", "parse", "register_fault"]
