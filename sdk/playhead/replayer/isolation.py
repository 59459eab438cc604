"""Allows or refuses the connections, writes and programs for which a replay has no node."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import NoReturn, Protocol, Self

from playhead.boundary import callers
from playhead.boundary.scope import FileHandler, Scope
from playhead.boundary.system.connections import is_address
from playhead.envelope.node import Node
from playhead.envelope.selectors import Selector
from playhead.isolation.diverted import OverlayHandler
from playhead.isolation.kernel import passes
from playhead.isolation.mailbox import Mailbox, with_tuples
from playhead.isolation.overlay import Overlay
from playhead.isolation.policy import FilePolicy, is_harmless_device, is_within
from playhead.replayer.divergence import Finding
from playhead.replayer.network.hosts import AllowedHosts
from playhead.replayer.options import Options

_PYTHON = re.compile(r"python[\d.]*t?")
_MAX_LISTED = 10

_Refusal = tuple[tuple[str, ...], str]
Refuse = Callable[[tuple[str, ...], str], NoReturn]
"""A callback that stops the replay. It takes the lines that say what happened, and the advice."""


class ChildSetup(Protocol):
    """What a replay sends to its child processes, to put them under the same isolation."""

    @property
    def folder(self) -> str:
        """The scratch folder, which the replay and all its children share."""

    @property
    def allow_writes(self) -> tuple[str, ...]:
        """The absolute paths that may be written for real."""

    @property
    def own_paths(self) -> tuple[str, ...]:
        """The test's temporary folders among `allow_writes`. Writes there are not reported."""

    @property
    def origin(self) -> str:
        """The id of the recorded node that starts the child, then `/` and the child's name."""

    def scope(self) -> Scope: ...

    def started_by(self, origin: str, *, is_live: bool) -> Self: ...

    def environment(self, *, joins: bool) -> Mapping[str, str | None]:
        """Return the environment variables that put a child process inside the replay.

        If `joins` is false, they keep it outside. A value of None means to unset the variable.
        """


class Isolation:
    """Allows or refuses one replay process's access to the outside, and lists what it allowed.

    `refuse` is called to stop the replay. A child process reports to its parent through `mailbox`.
    """

    def __init__(
        self,
        child_setup: ChildSetup,
        options: Options,
        policy: FilePolicy,
        overlay: Overlay,
        refuse: Refuse,
        is_child: bool,
    ) -> None:
        self.overlay, self.policy = overlay, policy
        self.hosts, self.mailbox = AllowedHosts(options.allow_hosts), Mailbox(child_setup.folder)
        self.diverted = OverlayHandler(overlay, policy)
        self.live = OverlayHandler(overlay, policy, is_live=True)
        self._child_setup, self._options, self._refuse = child_setup, options, refuse
        self._pid = None if is_child else os.getpid()
        self._let_through: dict[str, None] = {}
        policy.on_real_write = self._on_real_write
        named = map(Selector.parse, (*options.live, *options.fallback))
        policy.runs_queries = any(each.kind == "db" for each in named)

    def _on_real_write(self, path: str) -> None:
        if not is_within(path, self._child_setup.own_paths):
            self.let_through(f"a write to {callers.short_path(path)}")

    def let_through(self, what: str) -> None:
        if what not in self._let_through:
            self._let_through[what] = None
            if os.getpid() != self._pid:
                self.mailbox.post(let_through=what)

    def all_let_through(self) -> tuple[str, ...]:
        """List the real connections, writes and programs that the replay and its children made.

        Past `_MAX_LISTED`, the last item says how many more there are.
        """
        for how, subject in self.mailbox.all("allowed"):
            if how == "wrote":
                self._on_real_write(subject)
            elif not any(each.startswith("a connection") for each in self._let_through):
                self.let_through(f"a connection to {subject}")
        found = list(dict.fromkeys([*self._let_through, *self.mailbox.all("let_through")]))
        more = [f"{len(found) - _MAX_LISTED} more"] if len(found) > _MAX_LISTED else []
        return (*found[:_MAX_LISTED], *more)

    def check_network(self, host: str, port: int | None, client: str, *, is_live: bool) -> None:
        if not (is_live or self.hosts.allow(host, port)):
            self._refuse(*_connection_message(_address(host, port), host, client, self._options))
        what = f"a connection to {_address(host, port)}"
        if not (is_live or is_address(host) or what in self._let_through):
            # `host` is the driver's own name if the driver does not reveal its server.
            passes.grant("network" if host == client or "/" in host else f"host={host}")
        self.let_through(what)

    def check_write(self, path: str, client: str, *, is_live: bool) -> None:
        """Refuse a write that cannot be diverted, such as a native library's, unless allowed."""
        if "/__pycache__/" in path and not is_live:
            raise PermissionError(f"A replay writes no bytecode: {path}")
        if not self.diverts(path, is_live=False):
            if not is_within(path, [self.overlay.folder]) and not is_harmless_device(path):
                self.policy.note_real_write(path)
        elif is_live:
            self.overlay.show_disk(path)
            self.policy.note_real_write(path)
        elif self.diverts(os.path.realpath(path), is_live=False):
            self._refuse(*_write_message(path, f" through {client}", self._options))

    def diverts(self, path: str, *, is_live: bool) -> bool:
        is_own = is_within(path, [self.overlay.folder]) or is_harmless_device(path)
        return not (is_live or is_own or self.policy.allows(path))

    def check_program(self, program: str, client: str, *, is_live: bool, has_nodes: bool) -> None:
        """Refuse to start a program, unless live. `has_nodes` is false for format 1 runs."""
        replaces_itself = client == "os.exec" and _PYTHON.fullmatch(os.path.basename(program))
        if replaces_itself and "PLAYHEAD_COMMAND" in os.environ:
            return  # The replay begins again in the new Python.
        if not is_live:
            self._refuse(*_program_message(program, client, self._options, has_nodes=has_nodes))
        self.let_through(f"the program {program}")

    def refuse_in_child(self, finding: Finding) -> NoReturn:
        """Send a finding to the parent process and raise `Divergence`. `Unwind` hangs pools."""
        self.post(finding)
        raise finding.divergence()

    def post(self, finding: Finding) -> None:
        self.mailbox.post(finding=asdict(finding))


class IsolatedScope(Scope):
    """A replay scope that delegates network, write and program checks to an `Isolation`."""

    listening = offline = True
    isolation: Isolation
    is_live = False
    """Whether the code here runs live, and so may use the network and start programs."""
    writes_for_real = False

    @property
    def files(self) -> FileHandler:
        return self.isolation.live if self.writes_for_real else self.isolation.diverted

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        self.isolation.check_network(host, port, client, is_live=self.is_live)

    def check_write(self, path: str, client: str) -> None:
        self.isolation.check_write(path, client, is_live=self.writes_for_real)

    def check_program(self, program: str, client: str) -> None:
        has_nodes = self.format > 1
        self.isolation.check_program(program, client, is_live=self.is_live, has_nodes=has_nodes)

    def diverts(self, path: str) -> bool:
        return self.isolation.diverts(path, is_live=self.writes_for_real)

    def let_through(self, what: str) -> None:
        self.isolation.let_through(what)


def findings_in(mailbox: Mailbox, options: Options, root: Node) -> Iterator[Finding]:
    """Yield a finding for each child's divergence and each kernel refusal in `mailbox`."""
    for fields in mailbox.all("finding"):
        yield Finding(**with_tuples(fields))
    for what, subject in mailbox.all("refused"):
        if what == "write":
            lines, advice = _write_message(subject, " from native code", options)
        elif what == "run":
            lines, advice = _program_message(subject, "native code", options, has_nodes=True)
        else:
            lines, advice = _connection_message(subject, subject, "native code", options)
        yield Finding(root.selector, root.title, lines, (advice,), unrecorded=True)


def _address(host: str, port: int | None) -> str:
    return host if port is None else f"{host}:{port}"


def _connection_message(address: str, host: str, client: str, options: Options) -> _Refusal:
    lines = (
        f"The program tried to reach {address}, and the network guard refused it.",
        "No recorded node stands for that: Playhead does not record "
        f"{client or 'the client in use'}.",
    )
    allow = options.spell("allow_hosts", host)
    return lines, f"Move the call into a @playhead.tool and record again, or allow it with {allow}."


def _write_message(path: str, how: str, options: Options) -> _Refusal:
    shown = callers.short_path(path)
    line = f"The program tried to write to {shown}{how}, which cannot be diverted. It was refused."
    allow = options.spell("allow_writes", shown)
    return (line,), f"Move that into a @playhead.tool and record again, or allow it with {allow}."


def _program_message(program: str, client: str, options: Options, *, has_nodes: bool) -> _Refusal:
    if not has_nodes and client == "subprocess":
        line = f"The program tried to start {program}, and this recording holds no child programs."
        run = options.spell("fallback", "process")
        return (line,), f"Record the run again or, to start its programs for real, pass {run}."
    line = f"The program tried to reach {program} through {client}, and was refused."
    advice = "Use `subprocess` inside the run, or move that into a @playhead.tool"
    return (line,), f"{advice}, and record again."
