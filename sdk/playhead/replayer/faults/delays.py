"""An answer that comes late, or never."""

from __future__ import annotations

import subprocess
from dataclasses import replace

from playhead.replayer.faults import mcp
from playhead.replayer.faults.kind import Injection, Kind, Target
from playhead.replayer.faults.substitutes import raising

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
    read_timeout = target.transport.read_timeout() if target.transport else None
    if read_timeout is not None and read_timeout < seconds:
        return replace(_timeout(target), delay=read_timeout)
    return Injection(target.node, delay=seconds, uses_up=True)


TIMEOUT = Kind("timeout", "a call", lambda _: True, _timeout, ("timed_out", "read_timeout"))
DELAY = Kind("delay", "a call", lambda _: True, _delay, ("latency", "slow"), timed=True)
