"""Handles system queries: children, such as `uname`, that libraries run to inspect the system.

The standard library or a tracer asks about the system once per process, and some libraries look for
a program on import. Whether that happens inside a run is chance, so a query is not a node. Its
output is stored like an environment variable. A replay serves it, or if absent runs the child.
"""

from __future__ import annotations

import shlex
import sys
from collections import deque
from collections.abc import Callable
from types import FrameType
from typing import Literal

from playhead.boundary import callers
from playhead.boundary.callers import CodeOrigin
from playhead.boundary.scope import CallObserver, CallScope
from playhead.envelope import values
from playhead.envelope.process import ProcessEvent, events_of

# Prefixes of the functions that run such queries. None of them calls back into the program.
_QUERY_FUNCTIONS = (
    *("platform.", "ctypes.", "uuid.", "sysconfig.", "_osx_support.", "distro.", "cpuinfo."),
    *("joblib.externals.loky.backend.context.", "langsmith.env."),
    "sentry_sdk.utils.get_git_revision",
)
# The children of these modules print credentials, which must never be stored.
_SIGN_IN = ("botocore.credentials", "google.auth.", "azure.identity.")
_DEBUGGERS = frozenset({"debugpy", "pydevd", "_pydevd_bundle"})
_MAX_BYTES = 256 << 10


def purpose() -> Literal["query", "unrecorded"] | None:
    """Return why the child that is being started is not a node, or None if it is one.

    This is judged from the call stack. "unrecorded" means a sign-in helper or a debugger.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module, where = str(frame.f_globals.get("__name__")), callers.origin_of(frame)
        package = module.partition(".")[0]
        if where is CodeOrigin.APPLICATION:
            break
        if module.startswith(_SIGN_IN) or package in _DEBUGGERS:
            return "unrecorded"
        function = frame.f_code.co_name
        is_importing = where is CodeOrigin.LIBRARY and function == "<module>"
        if is_importing or f"{module}.{function}".startswith(_QUERY_FUNCTIONS):
            return "query"
        frame = frame.f_back
    return None


def name_of(args: list[str]) -> str:
    return f"$({shlex.join(args)})"


class QueryRecorder(CallObserver):
    """Stores the output and exit status of a system query, such as `uname`, in the run."""

    def __init__(self, node: CallScope, name: str) -> None:
        self._node, self._name = node, name
        self._events: list[ProcessEvent] = []

    def chunk(self, value: object) -> None:
        assert isinstance(value, ProcessEvent)
        self._events.append(value)

    def returned(self, value: object) -> None:
        events, self._events = self._events, []
        if events and sum(len(each.data) for each in events) <= _MAX_BYTES:
            answer: dict[str, values.Json] = {}
            for name in ("stdout", "stderr"):
                data = b"".join(each.data for each in events if each.name == name)
                answer[name] = data.decode(errors="replace")
            answer["status"] = next(each.number for each in events if each.name == "exit")
            self._node.store_variable(self._name, values.dumps(answer))


class RecordedQuery:
    """Replays a child program that a library ran to inspect the system. It reads no input."""

    polls = None

    def __init__(self, recorded: str) -> None:
        self._events = deque(events_of(values.loads(recorded), {}))

    def peek(self) -> ProcessEvent | None:
        return self._events[0] if self._events else None

    def take(self, received: bytearray) -> ProcessEvent:
        return self._events.popleft()

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *_: None
