"""The child processes of a replay. A call there that would be stubbed is a divergence."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NoReturn

from playhead.boundary import callers
from playhead.boundary.scope import Call, Crossing, Passport, Process, Scope
from playhead.envelope.node import EXECUTING_KINDS
from playhead.envelope.selectors import series
from playhead.record import skipping
from playhead.replay.divergence import Finding
from playhead.replay.hosts import AllowedHosts, Unreachable
from playhead.runtime import hooks

VARIABLE = "PLAYHEAD_IN_REPLAY"
"""`playhead/__init__.py` knows this name too."""


def unused_path() -> str:
    return os.path.join(tempfile.gettempdir(), f"playhead-{os.urandom(16).hex()}")


@dataclass(frozen=True)
class ReplayPassport:
    skip: tuple[str, ...]
    allow_hosts: tuple[str, ...]
    mailbox: str
    """A file that a child makes to tell of its divergence, in case the program swallows it."""

    def scope(self) -> Scope:
        hooks.install((), replaying=True)
        return _InChild(self)

    def as_text(self) -> str:
        return json.dumps(asdict(self))

    def collect(self) -> Finding | None:
        path = Path(self.mailbox)
        try:
            title, site = json.loads(path.read_text())
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            title, site = "a call", ""
        path.unlink(missing_ok=True)
        return _finding(title, site)


def join_parent() -> None:
    """Come under the replay that started this process, if one did."""
    if (text := os.environ.get(VARIABLE)) and not (Process.scope and Process.scope.offline):
        fields = json.loads(text)
        skip, hosts = tuple(fields["skip"]), tuple(fields["allow_hosts"])
        Process.scope = ReplayPassport(skip, hosts, fields["mailbox"]).scope()


class _InChild(Scope):
    listening = offline = True

    def __init__(self, passport: ReplayPassport) -> None:
        self._passport, self._hosts = passport, AllowedHosts(passport.allow_hosts)

    def enter(self, call: Call) -> Crossing | None:
        if call.kind in EXECUTING_KINDS:
            return None
        self._refuse(series(call.kind, call.name))

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        if not self._hosts.allow(host, port):
            self._refuse(f"a connection to {host}")

    def skips(self, url: str) -> bool:
        return skipping.matches(self._passport.skip, url)

    def aside(self, url: str) -> Scope:
        return Unreachable(self._hosts, lambda host: None)

    def passport(self) -> Passport:
        return self._passport

    def _refuse(self, title: str) -> NoReturn:
        site = callers.call_site()
        with contextlib.suppress(OSError), open(self._passport.mailbox, "x") as mailbox:
            json.dump([title, site], mailbox)
        # An ordinary exception: a pool's worker dies of any other, and the pool then hangs.
        raise _finding(title, site).divergence()


def _finding(title: str, site: str) -> Finding:
    lines = (
        "This call was made in a child process, and was refused: it would have run for real.",
        "What a child process does is recorded as a run of its own, so it has no answer here.",
    )
    advice = "Put the code that starts the processes in a @playhead.tool, and record again."
    return Finding(title, title, lines, (advice,), site, unrecorded=True)
