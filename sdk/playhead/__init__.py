"""Record an AI agent as signed OpenTelemetry spans, and replay it offline.

This module only gathers the public names. Start reading at `runtime/api.py` for `init()` and
`replay()`, and at `boundary/decorators.py` for the decorators.

PYTEST_DONT_REWRITE: pytest would warn if it found this package imported before its plugins.
"""

import os as _os
from typing import TYPE_CHECKING as _TYPE_CHECKING

from playhead.boundary import real_time as _real_time  # noqa: F401 - before any fake clock
from playhead.boundary.block import run, tag
from playhead.boundary.decorators import agent, llm, retrieval, step, tool
from playhead.boundary.opt_out import off
from playhead.boundary.reasoning import check, note, state
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.values import register_type
from playhead.recorder.constants import VERSION as __version__
from playhead.replayer.divergence import Divergence
from playhead.runtime.api import aflush, flush, init, load, replay
from playhead.runtime.api import importing as _importing
from playhead_exporter.errors import PlayheadError
from playhead_exporter.lazy import lazy_getattr as _on_first_use

if _TYPE_CHECKING:
    from playhead.replayer.faults import register_fault
    from playhead.runtime.replay_session import Replay
else:
    __getattr__ = _on_first_use(
        globals(),
        {"Replay": "runtime.replay_session", "register_fault": "replayer.faults"},
        _importing,
    )

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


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
    "tag",
    "tool",
]

# A child process of a replay must be kept offline even if all it does is import Playhead.
if _os.environ.get("PLAYHEAD_IN_REPLAY"):
    from playhead.runtime.children import join_parent as _join_parent

    _join_parent()
