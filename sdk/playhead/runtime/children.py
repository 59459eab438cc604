"""Puts the child processes of a replay under its isolation, and answers them from linked runs."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import NoReturn, Self

from playhead.boundary import callers
from playhead.boundary.http import HttpRequest
from playhead.boundary.scope import NULL_SCOPE, Call, CallScope, ProcessState, Scope, inside
from playhead.envelope.node import EXECUTING_KINDS
from playhead.envelope.selectors import selector_prefix
from playhead.isolation.kernel import filter as kernel_filter
from playhead.isolation.mailbox import with_tuples
from playhead.isolation.overlay import Overlay
from playhead.isolation.policy import FilePolicy
from playhead.recorder import skip_rules
from playhead.replayer.divergence import Finding
from playhead.replayer.isolation import IsolatedScope, Isolation
from playhead.replayer.network import fake_secrets
from playhead.replayer.network.hosts import Unreachable
from playhead.replayer.options import Options
from playhead.runtime import hooks, ipc

VARIABLE = "PLAYHEAD_IN_REPLAY"
"""Holds a `ReplayChildContext`. `playhead/__init__.py` and `sitecustomize.py` repeat the name."""


def new_scratch_path() -> str:
    """Return a new path for a scratch folder, without creating it."""
    folder = os.path.realpath(tempfile.gettempdir())
    return os.path.join(folder, f"playhead-{os.urandom(12).hex()}")


@dataclass(frozen=True)
class ReplayChildContext:
    """What a child process needs to join a replay: its scratch folder, and what is allowed."""

    folder: str
    skip: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    allow_writes: tuple[str, ...] = ()
    own_paths: tuple[str, ...] = ()
    origin: str = ""
    """The recorded node that starts the child, as in `playhead.run.started_by`."""
    is_live: bool = False
    """Whether the node that starts the child is live. If so, it connects and writes for real."""

    @classmethod
    def of(cls, folder: str, options: Options, skip: tuple[str, ...]) -> ReplayChildContext:
        """Return the context for a new replay. Relative paths are taken from the current folder."""
        own = tuple(map(os.path.realpath, options.temporary))
        given = (os.path.expanduser(each) for each in options.allow_writes)
        allowed = [form(each) for each in given for form in (os.path.abspath, os.path.realpath)]
        return cls(folder, skip, options.allow_hosts, tuple(dict.fromkeys([*allowed, *own])), own)

    @classmethod
    def from_text(cls, text: str) -> ReplayChildContext:
        return cls(**with_tuples(json.loads(text)))

    def as_text(self) -> str:
        return json.dumps(asdict(self))

    def scope(self) -> Scope:
        with inside(NULL_SCOPE):
            hooks.install((), replaying=True)
            kernel_filter.join(self.folder)
        return _ChildScope(self)

    def started_by(self, origin: str, *, is_live: bool) -> Self:
        return replace(self, origin=origin, is_live=is_live or self.is_live)

    def environment(self, *, joins: bool) -> Mapping[str, str | None]:
        if joins:
            return {VARIABLE: self.as_text(), "PYTHONPATH": ipc.STARTUP}
        return {VARIABLE: None, ipc.VARIABLE: None}


def join_parent() -> None:
    """Join the replay that started this process, if one did."""
    has_joined = ProcessState.scope and ProcessState.scope.offline
    if (text := os.environ.get(VARIABLE)) and not has_joined:
        ProcessState.scope = ReplayChildContext.from_text(text).scope()


class _ChildScope(IsolatedScope):
    """The scope of a replay's child process. It replays each outermost call from a linked run."""

    def __init__(self, child_context: ReplayChildContext) -> None:
        self._child_context = child_context
        self.is_live = self.writes_for_real = child_context.is_live
        self.isolation = Isolation(
            child_context,
            Options(allow_hosts=child_context.allow_hosts),
            FilePolicy(child_context.allow_writes),
            Overlay(child_context.folder),
            self._refuse,
            is_child=True,
        )

    def enter(self, call: Call) -> CallScope | None:
        from playhead.runtime import linked_replay

        if (replayer := linked_replay.replayer_for(call, self._child_context)) is not None:
            return replayer.enter(call)
        is_plain_io = call.kind in ("http", "process", "db")
        if call.kind in EXECUTING_KINDS or (self.is_live and is_plain_io):
            return None
        lines = (
            "This call was made in a child process, and was refused.",
            "No linked run of the recording answers it.",
        )
        advice = (
            "Record the run again, or put the code that starts the process in a @playhead.tool."
        )
        self._refuse(lines, advice, selector_prefix(call.kind, call.name))

    def check_credentials(self, request: HttpRequest) -> None:
        if (place := fake_secrets.marker_in(request)) is not None:
            cause = f"{place} holds a redaction marker"
            line = f"A request is to be sent, but {cause}. Nothing was sent."
            self._refuse((line,), "Run the call that gave the credential live too.")

    def child_environment(self, *, is_python: bool) -> Mapping[str, str | None]:
        return self._child_context.environment(joins=is_python)

    def skips(self, url: str) -> bool:
        return skip_rules.matches(self._child_context.skip, url)

    def skipped_scope(self, url: str) -> Scope:
        return Unreachable(self, self.isolation.hosts, lambda host: None)

    def child_context(self) -> ReplayChildContext:
        return self._child_context

    def _refuse(
        self, lines: tuple[str, ...], advice: str, title: str = "a child process"
    ) -> NoReturn:
        finding = Finding(title, title, lines, (advice,), callers.call_site(), unrecorded=True)
        self.isolation.refuse_in_child(finding)
