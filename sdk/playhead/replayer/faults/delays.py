"""Faults in which an answer comes late, or never."""

from __future__ import annotations

import subprocess
from dataclasses import replace

from playhead.replayer.faults import mcp
from playhead.replayer.faults.injection import Injection, serve_error
from playhead.replayer.faults.kind import FaultKind, FaultTarget

_DEFAULT_DELAY = 0.5


def _timeout(target: FaultTarget) -> Injection:
    if target.transport is not None:
        return serve_error(target.node, target.transport.failure("timeout"))
    node = target.node
    if node.shape == "process":
        return serve_error(node, subprocess.TimeoutExpired(node.input_data["args"], 0))
    error = mcp.timeout(node) or TimeoutError(f"{node.name} timed out (an injected fault)")
    return serve_error(node, error)


def _delay(target: FaultTarget) -> Injection:
    seconds = _DEFAULT_DELAY if target.seconds is None else target.seconds
    read_timeout = target.transport.read_timeout() if target.transport else None
    if read_timeout is not None and read_timeout < seconds:
        return replace(_timeout(target), delay=read_timeout)
    return Injection(target.node, delay=seconds, consumes_recorded=True)


TIMEOUT = FaultKind("timeout", "a call", lambda _: True, _timeout, ("timed_out", "read_timeout"))
DELAY = FaultKind("delay", "a call", lambda _: True, _delay, ("latency", "slow"), timed=True)
