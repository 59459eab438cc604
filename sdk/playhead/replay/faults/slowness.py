"""An answer that comes late, or never."""

from __future__ import annotations

import subprocess
from dataclasses import replace

from playhead.replay.faults import mcp
from playhead.replay.faults.kind import Injection, Kind, Target
from playhead.replay.faults.substitutes import raising

_USUAL_DELAY = 0.5


def _timeout(target: Target) -> Injection:
    if target.transport is not None:
        return raising(target.node, target.transport.failure("timeout"))
    node = target.node
    if node.shape == "process":
        return raising(node, subprocess.TimeoutExpired(node.input_data["args"], 0))
    error = mcp.timeout(node) or TimeoutError(f"{node.name} timed out (an injected fault)")
    return raising(node, error)


def _delay(target: Target) -> Injection:
    seconds = _USUAL_DELAY if target.seconds is None else target.seconds
    patience = target.transport.patience() if target.transport else None
    if patience is not None and patience < seconds:
        return replace(_timeout(target), delay=patience)
    return Injection(target.node, delay=seconds, uses_up=True)


TIMEOUT = Kind("timeout", "a call", lambda _: True, _timeout, ("timed_out", "read_timeout"))
DELAY = Kind("delay", "a call", lambda _: True, _delay, ("latency", "slow"), timed=True)
