"""Runs many replays in parallel, each in its own process and with a timeout.

A program's first replay starts afresh, and shows which libraries it imports. Later ones are forks
of a process that has imported them, one for each command and hash seed.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead.process import supervisor
from playhead.process.fork_server import ForkServer
from playhead.process.launch import Variables, environment_for, python_target, start_error
from playhead.process.preload import PreloadError
from playhead.process.replay_command import replay_command
from playhead.replayer.divergence import Divergence
from playhead.replayer.options import Options
from playhead.replayer.report import Report
from playhead.runtime.ipc import IpcDirectory
from playhead_exporter.errors import PlayheadError


@dataclass(frozen=True)
class ReplayJob:
    recording: Recording
    options: Options
    command: tuple[str, ...] = ()
    """The command to run. If empty, the stored command or entry point of a trusted recording."""
    hash_seed: int | None = None
    """`PYTHONHASHSEED`, if the recording has none. Without either, forks share a random one."""


@dataclass(frozen=True)
class ProcessExit:
    status: int | None = None
    """The exit status: -N if signal N killed the process, or None if unknown."""
    timed_out: bool = False
    output: str = ""
    """The tail of its standard output and standard error, combined."""
    forked: bool = False


@dataclass(frozen=True)
class JobResult:
    report: Report
    """The replay's report. Its `result` is None if the program ended abruptly."""
    divergence: Divergence | None
    ending: ProcessExit
    problem: str | None = None
    """Why the job could not be run, if it could not."""


class ReplayPool:
    """A pool of `jobs` replay processes. Leaving its `with` block kills any that remain."""

    def __init__(self, jobs: int, timeout: float, *, fork: bool = True) -> None:
        self._jobs, self._timeout = jobs, timeout
        # On macOS, system libraries that Python loads may crash after a fork.
        self._fork = fork and sys.platform == "linux"
        self._threads = ThreadPoolExecutor(jobs, "playhead-runner")
        self._lock = threading.Lock()
        self._surveys: dict[tuple[str, ...], Mapping[str, Any]] = {}
        self._servers: dict[Hashable, ForkServer] = {}
        self._users: Counter[ForkServer] = Counter()
        self._control_sockets: set[socket.socket] = set()
        self._closed = False
        self.unforkable: dict[tuple[str, ...], str] = {}
        """The programs that cannot use a fork server, each with the reason."""

    def submit(self, job: ReplayJob) -> Future[JobResult]:
        return self._threads.submit(self._run, job)

    def __enter__(self) -> ReplayPool:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
            servers = list(self._servers.values())
            for control_socket in self._control_sockets:
                with contextlib.suppress(OSError):
                    control_socket.shutdown(socket.SHUT_WR)
        for server in servers:
            server.close()
        self._threads.shutdown()

    def _run(self, job: ReplayJob) -> JobResult:
        ending, surveyed = ProcessExit(), {}

        def launch(
            command: Sequence[str], ipc_dir: IpcDirectory, variables: Variables, _: int | None
        ) -> int:
            nonlocal ending
            if job.hash_seed is not None:
                variables = {"PYTHONHASHSEED": str(job.hash_seed), **variables}
            program = _program(command, job.recording) if self._fork else None
            ending = self._launch(program, command, ipc_dir, variables)
            if program is not None and (survey := ipc_dir.get("survey")):
                surveyed[program] = survey
            return 1 if ending.status is None else ending.status

        try:
            replayed = replay_command(job.recording, job.options, job.command, launch=launch)
        except (PlayheadError, OSError) as error:
            return JobResult(Report(None), None, ending, str(error))
        if replayed.divergence is None:  # A replay that stopped early has not imported everything.
            self._surveys.update(surveyed)
        return JobResult(replayed.report, replayed.divergence, ending)

    def _launch(
        self,
        program: tuple[str, ...] | None,
        command: Sequence[str],
        ipc_dir: IpcDirectory,
        variables: Variables,
    ) -> ProcessExit:
        with self._socket_pair() as (control_socket, child_end):
            if program is not None and program not in self._surveys:
                ipc_dir.put("wants_survey", True)
            elif program is not None and program not in self.unforkable:
                try:
                    with self._server(program, command, variables) as server:
                        server.fork(child_end, ipc_dir, self._timeout)
                        return _read_exit(control_socket, child_end, forked=True)
                except PreloadError as reason:
                    self.unforkable[program] = str(reason)
            if shutil.which(command[0]) is None:
                raise start_error(command, "there is no such program")
            descriptor = child_end.fileno()
            script = [sys.executable, "-I", "-S", supervisor.__file__]
            with subprocess.Popen(
                [*script, str(descriptor), str(self._timeout), *command],
                env=environment_for(command, ipc_dir, variables),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[descriptor],
                start_new_session=True,
            ):
                return _read_exit(control_socket, child_end, forked=False)

    @contextlib.contextmanager
    def _socket_pair(self) -> Iterator[tuple[socket.socket, socket.socket]]:
        control_socket, child_end = socket.socketpair()
        with control_socket, child_end:
            with self._lock:
                self._require_open()
                self._control_sockets.add(control_socket)
            try:
                yield control_socket, child_end
            finally:
                with self._lock:
                    self._control_sockets.remove(control_socket)

    @contextlib.contextmanager
    def _server(
        self, program: tuple[str, ...], command: Sequence[str], variables: Variables
    ) -> Iterator[ForkServer]:
        """Yield the program's fork server. Each takes memory, so only the latest few are kept."""
        key = program, tuple(command), tuple(variables.items())
        with self._lock:
            self._require_open()
            server = self._servers.pop(key, None)  # Reinserting it marks it as the latest.
            server = server or ForkServer(command, variables, self._surveys[program])
            self._servers[key] = server
            self._users[server] += 1
            old = list(self._servers.items())[: -(self._jobs + 3)]
            idle = [self._servers.pop(name) for name, each in old if not self._users[each]]
        try:
            for each in idle:
                each.close()
            yield server
        finally:
            with self._lock:
                self._users -= Counter([server])

    def _require_open(self) -> None:
        if self._closed:
            raise PlayheadError("The runner has been closed.")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _program(command: Sequence[str], recording: Recording) -> tuple[str, ...] | None:
    """Return a key that is equal for commands that import the same libraries.

    It is None unless the command runs Python directly, since a fork would skip a wrapper script.
    """
    if not (target := python_target(command)):
        return None
    entry_point = str(recording.root.attributes.get(semconv.RUN_ENTRY_POINT, ""))
    return command[0], target, entry_point.partition(":")[0]


def _read_exit(
    control_socket: socket.socket, child_end: socket.socket, *, forked: bool
) -> ProcessExit:
    child_end.close()
    report = b"".join(iter(lambda: control_socket.recv(1 << 16), b""))
    try:
        return ProcessExit(**json.loads(report), forked=forked)
    except ValueError:  # The supervisor itself was killed.
        return ProcessExit(forked=forked)
