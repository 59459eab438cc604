"""Calls made during a replay by threads and tasks that are older than it."""

from __future__ import annotations

import os
import sys
from threading import get_ident
from typing import TYPE_CHECKING

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.scope import Call, CallScope
from playhead.boundary.warnings import logger
from playhead.envelope.node import EXECUTING_KINDS
from playhead.recorder.recorder import stray_name
from playhead.replayer.divergence import Finding

if TYPE_CHECKING:
    from playhead.replayer.replayer import Replayer

_ADVICE = "Start that worker inside the run, or hand it work through an executor."


class Outsiders:
    """Such a thread may be doing the replayed program's work, or something unrelated."""

    def __init__(self, replayer: Replayer) -> None:
        self._replayer = replayer
        self.threads = frozenset(sys._current_frames()) - {get_ident()}

    def watch(self, call: Call, *, is_handed_over: bool = False) -> CallScope | None:
        """`is_handed_over` if the replay itself gave the thread or task this work."""
        replayer, root = self._replayer, self._replayer.recording.root
        if replayer.run.pid != os.getpid():
            return None
        if call.kind in EXECUTING_KINDS:
            is_root = not (replayer.root or replayer.closed) and (call.kind, call.name) == (
                root.kind,
                root.name,
            )
            return replayer.enter(call) if is_root else None
        if call.shape == "process":
            return None  # It is no call of the agent's, and its own hook asks before it starts.
        name = stray_name(call)
        what = f"{name} was called from a thread or task that began before the replay"
        if name in root.attributes.get(semconv.RUN_STRAYS, ()):
            lines = f"{what}.", "The same happened outside the recorded run, so it has no answer."
            finding = Finding(name, name, lines, (_ADVICE,), callers.call_site())
            if not replayer.closed:
                replayer.fail(finding)
            raise finding.divergence()
        if is_handed_over:
            replayer.notes[f"{what}, with work that the replay gave it. It was not made."] = None
            lines = (
                f"{what}, with work that the replay gave it.",
                "It has no answer, and was not made.",
            )
            raise Finding(name, name, lines, (_ADVICE,), callers.call_site()).divergence()
        note = f"{what}, so it ran for real. {_ADVICE}"
        if note not in replayer.notes:
            logger.warning("playhead: %s", note)
        replayer.notes[note] = None
        replayer.let_through(f"{name}, from an older thread or task")
        return None
