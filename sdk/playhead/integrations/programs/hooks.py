"""Hooks `subprocess.Popen` and `os`, through which asyncio and anyio also start their children."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import signal
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from playhead.boundary import seam
from playhead.boundary.entropy.builtin_hooks import StandIn
from playhead.boundary.lanes import Lane
from playhead.boundary.patches import Patches
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import (
    NULL_SCOPE,
    CallObserver,
    CallScope,
    MutedScope,
    Scope,
    active_scope,
    inside,
)
from playhead.boundary.signatures import signature_of
from playhead.integrations.base.compatibility import require_parameters
from playhead.integrations.programs import children, relay, system_queries
from playhead.integrations.programs.commands import ChildCommand
from playhead.integrations.programs.player import Player
from playhead.integrations.programs.relay import Relay
from playhead.isolation import audit, older_children
from playhead.isolation.kernel import passes

_CHILD_ENDS = ("p2cread", "c2pwrite", "errwrite")
_ALL_ENDS = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
_waiting = threading.local()


def install(patches: Patches, subprocess: ModuleType) -> None:
    popen = subprocess.Popen
    names = list(signature_of(popen._execute_child).parameters)[1:]
    needed = "args", "executable", "shell", "cwd", "env", "pass_fds", *_ALL_ENDS
    require_parameters(popen._execute_child, *needed)

    @patches.around(popen, "_execute_child")
    def execute_child(original: Any, process: Any, *args: Any, **kwargs: Any) -> None:
        given = dict(zip(names, args, strict=False), **kwargs)
        _Launch(functools.partial(original, process), process, given).run()

    _install_for_waiting(patches, subprocess)
    _install_for_os(patches, subprocess)
    os.register_at_fork(after_in_child=relay.forget_after_fork)
    atexit.register(relay.detach_at_exit)


class _Launch:
    """Starts one child process: a stub, a real one that is recorded, or an unrecorded one."""

    def __init__(self, execute: Callable[..., None], process: Any, given: dict[str, Any]) -> None:
        self._execute, self._process, self._given = execute, process, given
        self._scope: Scope = active_scope() or NULL_SCOPE

    def run(self) -> None:
        scope, given = self._scope, self._given
        if not isinstance(given["args"], str | bytes | os.PathLike):
            given["args"] = list(given["args"])
        try:
            command = ChildCommand.of(given) if seam.is_listening() or scope.files else None
        except (TypeError, AttributeError, IndexError):
            command = None  # `Popen` will raise its own error.
        if command is None:
            with passes.granted("program"):
                self._execute(**given)
        elif (purpose := system_queries.purpose()) is not None:
            self._start_without_node(command, purpose)
        elif (call_scope := self._enter(command)) is not None:
            self._start_as_node(command, call_scope)
        else:
            scope.check_program(command.words[0], "subprocess")
            self._start_real(command, scope)
        if scope is not NULL_SCOPE or active_scope() is None:
            older_children.watch(self._process, None, None)

    def _enter(self, command: ChildCommand) -> CallScope | None:
        if not seam.is_listening():
            return None
        files = self._scope.files
        try:
            call = command.call(files, self._given["p2cread"])
        except OSError:  # For example, the working folder was deleted.
            call = ChildCommand(command.args, None, None).call(None, -1)
        return seam.enter(call)

    def _start_as_node(self, command: ChildCommand, call_scope: CallScope) -> None:
        seam.start(call_scope)
        stdin = self._given["p2cread"]
        if self._given["pass_fds"] or (stdin > 2 and os.isatty(stdin)):
            what = f"a descriptor or a terminal that it shares with {command.words[0]}"
            self._scope.unsupported(what)
            self._scope.unchecked(f"What the program sent through {what}")
        script: Any = call_scope.stub
        child: Player | Relay
        if script is not None:
            script.start()
            child = self._start_player(call_scope, script, call_scope.spawn("program"))
        else:
            call_scope.spawn("program")
            try:
                child = self._start_relay(command, call_scope, call_scope)
            except BaseException as error:
                call_scope.raised(error)
                raise
        call_scope.at_run_end = child.end_with_the_run
        older_children.watch(self._process, call_scope.run_id, child.written_by)
        for pipe in (self._process.stdout, self._process.stderr):
            relay.note_output(pipe)

    def _start_without_node(self, command: ChildCommand, purpose: str) -> None:
        scope, name = self._scope, system_queries.name_of(command.args)
        node = scope.node if purpose == "query" else None
        if node is not None and (answer := node.recorded_variable(name)) is not None:
            self._start_player(CallObserver(), system_queries.RecordedQuery(answer), Lane())
        elif node is not None and not node.offline and node.executes:
            self._start_relay(command, system_queries.QueryRecorder(node, name), MutedScope(scope))
        else:
            if purpose != "query":
                scope.let_through(f"{command.words[0]} was started")
            self._start_real(command, MutedScope(scope))

    def _start_player(self, node: CallObserver, script: Any, lane: Lane) -> Player:
        process, given = self._process, self._given
        player = Player(node, script, lane, [given[name] for name in _CHILD_ENDS])
        process.pid, process._child_created = player.pid, True
        process._close_pipe_fds(*(given[name] for name in _ALL_ENDS))
        return player

    def _start_relay(self, command: ChildCommand, node: CallObserver, scope: Scope) -> Relay:
        process, given = self._process, self._given
        ends = [given[name] for name in _ALL_ENDS]
        child = Relay(node, *(given[name] for name in _CHILD_ENDS))
        given.update(zip(_CHILD_ENDS, child.descriptors, strict=True))
        # `Popen` closes the child's ends of its own pipes, and must be told the right ones.
        close = process._close_pipe_fds
        process._close_pipe_fds = lambda *_: close(*ends)
        try:
            self._start_real(command, scope)
        except BaseException:
            child.started(None)
            raise
        finally:
            del process._close_pipe_fds
        child.started(process.pid)
        return child

    def _start_real(self, command: ChildCommand, scope: Scope) -> None:
        given, files = self._given, scope.files
        starts_python = command.is_python() or any("python" in each for each in command.args[:3])
        if changes := scope.child_environment(is_python=starts_python):
            env = dict(os.environ if command.env is None else command.env)
            for name, value in changes.items():
                if name == "PYTHONPATH" and value is not None:
                    value = os.pathsep.join(filter(None, [value, env.get(name)]))
                env.pop(name, None) if value is None else env.update({name: value})
            given["env"] = env
        if files is not None and command.cwd:
            given["cwd"] = _on_disk_or_copy(command.cwd, files)
        with inside(MutedScope(scope)), audit.trusted(), passes.granted("program"):
            self._execute(**given)


def _on_disk_or_copy(folder: str, files: Any) -> str:
    """Return the folder, or its scratch copy if the program created it during this replay."""
    with inside(NULL_SCOPE):
        copy = None if os.path.isdir(folder) else files.scratch_copy_of(os.path.abspath(folder))
    return copy or folder


def _install_for_waiting(patches: Patches, subprocess: ModuleType) -> None:
    popen, timed_out = subprocess.Popen, subprocess.TimeoutExpired
    running = children.running

    def waiting(wait: Callable[..., Any], original: Any, process: Any, *args: Any) -> Any:
        if (child := running.get(process.pid)) is None or getattr(_waiting, "on", None) is process:
            return original(process, *args)
        _waiting.on = process
        try:
            with inside(MutedScope(active_scope() or NULL_SCOPE)):  # `Popen` sleeps as it polls.
                if isinstance(child, Player) and args[-1] is not None:
                    return wait(original, process, child, *args)
                return original(process, *args)
        except timed_out:
            child.timed_out()
            raise
        finally:
            _waiting.on = None

    def wait_for_player(original: Any, process: Any, player: Player, timeout: float) -> Any:
        if not player.wait(timeout):
            raise timed_out(process.args, timeout)
        return original(process, None)

    def talk_to_player(
        original: Any, process: Any, player: Player, input: Any, timeout: float
    ) -> Any:
        deadline = monotonic() + timeout
        while True:
            is_last_try = player.should_time_out(deadline)
            try:
                # Allow time to write all the input, since a retry would not send the rest.
                return original(process, input, 0.02 + len(input or "") / 1e6)
            except timed_out as error:
                input, error.timeout = None, timeout
                if is_last_try and not player.is_still_writing():
                    raise

    @patches.around(popen, "wait")
    def wait(original: Any, process: Any, timeout: float | None = None) -> Any:
        return waiting(wait_for_player, original, process, timeout)

    @patches.around(popen, "communicate")
    def communicate(original: Any, process: Any, input: Any = None, timeout: Any = None) -> Any:
        return waiting(talk_to_player, original, process, input, timeout)

    @patches.around(popen, "poll")
    def poll(original: Any, process: Any) -> Any:
        child = running.get(process.pid)
        if child is None or process.returncode is not None:
            return original(process)
        if child.poll() and process._waitpid_lock.acquire(False):
            try:
                if process.returncode is None:
                    pid, status = process._try_wait(os.WNOHANG)
                    if pid:
                        process._handle_exitstatus(status)
            finally:
                process._waitpid_lock.release()
        child.polled(process.returncode is not None)
        return process.returncode


def _install_for_os(patches: Patches, subprocess: ModuleType) -> None:
    running = children.running

    def waitpid(real: Any, pid: int, options: int, /) -> Any:
        return child.waitpid(options) if (child := running.get(pid)) else real(pid, options)

    def waitid(real: Any, kind: int, pid: int, options: int, /) -> Any:
        if kind != os.P_PID or not isinstance(player := running.get(pid), Player):
            return real(kind, pid, options)
        if not player.wait(0 if options & os.WNOHANG else None):
            return None
        status = player.status or 0
        how = os.CLD_KILLED if status < 0 else os.CLD_EXITED
        return os.waitid_result((pid, os.getuid(), signal.SIGCHLD, abs(status), how))

    def kill(real: Any, pid: int, number: int, /) -> None:
        if (child := running.get(abs(pid))) is None or child.signal(number):
            real(pid, number)

    def getpgid(real: Any, pid: int) -> Any:
        return pid if isinstance(running.get(pid), Player) else real(pid)

    def pidfd_open(real: Any, pid: int, flags: int = 0) -> Any:
        player = running.get(pid)
        return os.dup(player.exited) if isinstance(player, Player) else real(pid, flags)

    def system(real: Any, command: Any) -> Any:
        if not (seam.is_listening() and (active_scope() or NULL_SCOPE).node):
            return real(command)
        process = subprocess.Popen(command, shell=True, close_fds=False, restore_signals=False)
        while True:
            with contextlib.suppress(KeyboardInterrupt):  # As in C, Ctrl-C is for the child alone.
                return children.wait_status(process.wait())

    def unrecorded(real: Any, /, *args: Any, **kwargs: Any) -> Any:
        (active_scope() or NULL_SCOPE).unsupported(f"os.{real.__name__}, to start a program")
        return real(*args, **kwargs)

    hooks: dict[str, Any] = {"waitpid": waitpid, "waitid": waitid, "kill": kill, "killpg": kill}
    hooks |= {"getpgid": getpgid, "pidfd_open": pidfd_open, "system": system}
    for name in ("posix_spawn", "posix_spawnp", "forkpty", "spawnv", "spawnvp"):
        hooks[name] = unrecorded
    reals = {name: getattr(os, name) for name in hooks if hasattr(os, name)}
    stand_ins = {id(f): StandIn(f, functools.partial(hooks[name], f)) for name, f in reals.items()}
    patches.rebind(stand_ins, lambda module: module != "posix")
