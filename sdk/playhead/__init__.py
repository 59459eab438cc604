"""Record an AI agent as signed OpenTelemetry spans, and replay it offline.

PYTEST_DONT_REWRITE: pytest would warn if it found this package imported before its plugins.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from playhead.boundary.block import run
from playhead.boundary.decorators import agent, llm, retrieval, step, tool
from playhead.boundary.opting_out import off
from playhead.boundary.reasoning import check, note, state
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.values import register_type
from playhead.record.facts import VERSION as __version__
from playhead.replay.divergence import Divergence
from playhead.runtime.recording import aflush, flush, init
from playhead.runtime.replaying import Replay, replay
from playhead.runtime.sources import load
from playhead_exporter.errors import PlayheadError
from playhead_exporter.lazy import on_first_use as _on_first_use

if _TYPE_CHECKING:
    from playhead.replay.faults import register_fault
else:
    # A program that only records never needs the catalogue of faults.
    __getattr__ = _on_first_use(globals(), {"register_fault": "replay.faults"})

__all__ = [
    "Divergence",
    "Node",
    "PlayheadError",
    "Recording",
    "Replay",
    "__version__",
    "aflush",
    "agent",
    "check",
    "flush",
    "init",
    "llm",
    "load",
    "note",
    "off",
    "register_fault",
    "register_type",
    "replay",
    "retrieval",
    "run",
    "state",
    "step",
    "tool",
]
