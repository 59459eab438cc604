"""Faults: failures that a replay serves in place of a recorded result, such as `timeout@llm#2`.

`parse` turns that text into a `Fault`, whose `inject` returns what to serve. Read `fault`, `kind`
and `table` first. `injection` builds the nodes that are served.

To add a built-in fault, define a `FaultKind` next to similar ones (in `errors`, `damage`, `answers`
or `empty`), and list it in `table.BUILT_IN`. Users add theirs in `custom`.
"""

from playhead.replayer.faults.custom import register_fault
from playhead.replayer.faults.fault import Fault, parse
from playhead.replayer.faults.kind import InvalidFaultError
from playhead.replayer.faults.table import applicable, kinds

__all__ = ["Fault", "InvalidFaultError", "applicable", "kinds", "parse", "register_fault"]
