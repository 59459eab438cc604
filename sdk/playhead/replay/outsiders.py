"""Calls made during a replay by threads and tasks that are older than it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.logged import logger
from playhead.boundary.scope import Call, Crossing
from playhead.envelope.node import EXECUTING_KINDS
from playhead.record.recorder import stray_name
from playhead.replay.divergence import Finding

if TYPE_CHECKING:
    from playhead.replay.replayer import Replayer

_ADVICE = "Start that worker inside the run, or hand it work through an executor."


class Outsiders:
    """Such a thread may be doing the replayed program's work, or something unrelated."""

    def __init__(self, replayer: Replayer) -> None:
        self._replayer = replayer
        self.ran_for_real = False

    def watch(self, call: Call) -> Crossing | None:
        replayer, root = self._replayer, self._replayer.recording.root
        if replayer.run.pid != os.getpid():
            return None
        if call.kind in EXECUTING_KINDS:
            is_root = replayer.root is None and (call.kind, call.name) == (root.kind, root.name)
            return replayer.enter(call) if is_root else None
        name = stray_name(call)
        what = f"{name} was called from a thread or task that began before the replay"
        if name in root.attributes.get(semconv.RUN_STRAYS, ()):
            lines = f"{what}.", "The same happened outside the recorded run, so it has no answer."
            replayer.fail(Finding(name, name, lines, (_ADVICE,), callers.call_site()))
            raise replayer.divergence()
        note = f"{what}, so it ran for real. {_ADVICE}"
        if note not in replayer.notes:
            logger.warning("playhead: %s", note)
        replayer.notes[note], self.ran_for_real = None, True
        return None
