"""Handles the calls that are made during a replay by threads and tasks that began before it."""

from __future__ import annotations

import os
import sys
from threading import get_ident

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.scope import Call, CallScope, Scope
from playhead.boundary.warning_log import logger
from playhead.envelope.node import EXECUTING_KINDS
from playhead.recorder.recorder import stray_name
from playhead.replayer.divergence import Finding
from playhead.replayer.state import ReplayState

_ADVICE = "Start that worker inside the run, or hand it work through an executor."


class StrayCalls:
    """Decides whether a call from a thread or task older than the replay is part of it."""

    def __init__(self, state: ReplayState, block_scope: Scope) -> None:
        self._state, self._block_scope = state, block_scope
        self.older_threads = frozenset(sys._current_frames()) - {get_ident()}

    def on_call(self, call: Call, *, is_handoff: bool = False) -> CallScope | None:
        """Return a node if `call` is the recorded root, or None to let the call run for real.

        Raises `Divergence` if it was a stray call in the recording too, or if `is_handoff`, which
        says that the replayed program gave the thread or task this work.
        """
        state, root = self._state, self._state.recording.root
        if state.run.pid != os.getpid():
            return None
        if call.kind in EXECUTING_KINDS:
            is_root = (call.kind, call.name) == (root.kind, root.name)
            is_expected = is_root and not (state.root or state.closed)
            return self._block_scope.enter(call) if is_expected else None
        if call.shape == "process":
            return None  # Not the agent's call. The subprocess hook checks it separately.
        name = stray_name(call)
        what = f"{name} was called from a thread or task that began before the replay"
        if name in root.attributes.get(semconv.RUN_STRAYS, ()):
            lines = f"{what}.", "The same happened outside the recorded run, so it has no answer."
            finding = Finding(name, name, lines, (_ADVICE,), callers.call_site())
            if not state.closed:
                state.fail(finding)
            raise finding.divergence()
        if is_handoff:
            line = f"{what}, with work that the replay gave it."
            state.note(f"{line} It was not made.")
            lines = line, "It has no answer, and was not made."
            raise Finding(name, name, lines, (_ADVICE,), callers.call_site()).divergence()
        note = f"{what}, so it ran for real. {_ADVICE}"
        if note not in state.notes:
            logger.warning("playhead: %s", note)
        state.note(note)
        state.isolation.let_through(f"{name}, from an older thread or task")
        return None
