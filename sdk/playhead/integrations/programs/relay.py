"""Copies the streams between the program and a real child process, and records them."""

from __future__ import annotations

import _thread
import contextlib
import os
import select
import stat
import threading
import weakref
from collections import deque
from typing import Any

from playhead.boundary.native import fcntl, posix, termios
from playhead.boundary.real_time import monotonic, sleep
from playhead.boundary.scope import NULL_SCOPE, CallObserver, current
from playhead.boundary.system import stdout
from playhead.envelope.process import CLOSED, EventName, ProcessEvent
from playhead.integrations.programs import children
from playhead.integrations.programs.children import close_tracked, track

_TICK = 0.05
_BROKEN = select.POLLERR | select.POLLHUP | select.POLLNVAL

_streams: set[_Stream] = set()
_outputs_read_by_a_child: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class Relay:
    """Sits between the program and one real child, and reports the traffic to the child's node.

    `stdin`, `out` and `err` are the descriptors meant for the child, or -1 if inherited. The child
    must be started with `descriptors` instead.
    """

    def __init__(self, node: CallObserver, stdin: int, out: int, err: int) -> None:
        self.pid = 0
        self.node, self.lock = node, threading.RLock()
        self.tool = ""
        self._streams: list[_Stream] = []
        self._child_ends: list[int] = []
        self._has_exited, self._polls, self._is_polling = False, 0, False
        self.descriptors = [self._input(stdin), self._output("stdout", out, 1), err]
        if _is_merged(out, err):
            self.descriptors[2] = self.descriptors[1] if self.descriptors[1] != out else err
        elif not os.isatty(2 if err == -1 else err):  # A pager reads keystrokes from stderr.
            self.descriptors[2] = self._output("stderr", err, 2)

    def _input(self, given: int) -> int:
        if not is_fed_by_the_program(given):
            return given
        for_child, ours = os.pipe()
        self._child_ends.append(for_child)
        self._streams.append(_Stream(self, "stdin", track(os.dup(given)), track(ours)))
        return for_child

    def _output(self, name: EventName, given: int, inherited: int) -> int:
        target = inherited if given == -1 else given
        try:
            mode, is_terminal = os.fstat(target).st_mode, os.isatty(target)
        except OSError:
            return given
        if stat.S_ISCHR(mode) and not is_terminal and given > 2:
            return given  # The output is discarded, as by /dev/null.
        if stat.S_ISREG(mode) and target > 2:
            # The child keeps the file itself, and may outlive the program.
            with contextlib.suppress(OSError):
                source = track(posix.open(f"/dev/fd/{target}", os.O_RDONLY))
                self._streams.append(_Stream(self, name, source, None, os.fstat(target).st_size))
            return given
        ours, for_child = os.openpty() if is_terminal else os.pipe()
        self._child_ends.append(for_child)
        stream = _Stream(self, name, track(ours), track(os.dup(target)))
        stream.is_shared = target <= 2
        stream.is_stdout = name == "stdout" and stdout.is_stdout(target)
        stream.terminal = _Terminal(ours, stream.target) if is_terminal else None
        self._streams.append(stream)
        return for_child

    def started(self, pid: int | None) -> None:
        """Begin copying, or close the streams if `pid` is None because the start failed."""
        for descriptor in self._child_ends:
            os.close(descriptor)
        for stream in self._streams:
            stream.close() if pid is None else stream.start()
        if pid is not None:
            self.pid, children.running[pid] = pid, self

    def report(self, event: ProcessEvent) -> None:
        """Record an event on the child's node. The caller must hold `lock`."""
        if (files := self.node.files) is not None:
            if event.name == "stdin":
                files.before_external_writes()
            else:
                files.after_external_writes()
        self.node.chunk(event._replace(tool=self.tool) if event.name != "exit" else event)

    def end_if_done(self) -> None:
        if self._has_exited and all(each.is_at_end for each in self._streams if each.is_an_output):
            self.node.returned(self._polls if self._is_polling or self._polls else None)

    def end_with_the_run(self) -> None:
        with self.lock:
            for stream in self._streams:
                stream.read_available()
            self.node.closed()

    # The `ChildProcess` protocol.

    def waitpid(self, options: int) -> tuple[int, int]:
        pid, status = posix.waitpid(self.pid, options)
        if pid and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            children.running.pop(pid, None)
            with self.lock:
                for stream in self._streams:
                    stream.read_available(is_last=True)
                self.report(ProcessEvent("exit", number=os.waitstatus_to_exitcode(status)))
                self._has_exited = True
                self.end_if_done()
            for stream in self._streams:
                stream.catch_up()
        return pid, status

    def signal(self, number: int) -> bool:
        if number:
            with self.lock:
                self.report(ProcessEvent("signal", number=int(number)))
        return True

    def poll(self) -> bool:
        self._is_polling = True
        return True

    def polled(self, has_exited: bool) -> None:
        self._is_polling, self._polls = False, self._polls + (not has_exited)

    def timed_out(self) -> None:
        with self.lock:
            self.report(ProcessEvent("timeout"))

    def written_by(self, tool: str) -> None:
        if tool != self.tool:
            with self.lock:
                for stream in self._streams:
                    stream.read_available()
                self.tool = tool


class _Stream:
    """A thread that copies and records one stream. A regular file (no `target`) is only read."""

    is_shared = is_stdout = False
    """Whether the output goes to a standard stream of this process, and whether that is stdout."""
    terminal: _Terminal | None = None

    def __init__(
        self, relay: Relay, name: EventName, source: int, target: Any, offset: int = 0
    ) -> None:
        self.source, self.target, self._offset = source, target, offset
        self._relay, self._name = relay, name
        self.is_an_output, self.is_at_end = name != "stdin", False
        self._buffer: deque[bytes] = deque()
        self._has_reported = False
        self._writing, self._is_closed = threading.Lock(), False

    def start(self) -> None:
        _streams.add(self)
        _thread.start_new_thread(self._run, ())

    def _run(self) -> None:
        current.set(NULL_SCOPE)
        try:
            while self in _streams and not (self.is_at_end and not self._buffer):
                if self.target is None:
                    sleep(_TICK)
                elif not self._buffer:
                    ready = children.wait_for({self.source: select.POLLIN, self.target: 0}, _TICK)
                    if ready.get(self.target, 0) & _BROKEN:
                        break
                with self._relay.lock:
                    self.read_available(max_reads=1)
                if not self.write():
                    break
        finally:
            if self in _streams:
                with self._relay.lock:
                    if not self.is_an_output:
                        self.read_available(max_reads=4, is_last=True)
                    self.is_at_end = True
                    self._relay.end_if_done()
                    self.close()

    def read_available(self, max_reads: int = 64, *, is_last: bool = False) -> None:
        """Record up to `max_reads` chunks without waiting. The caller holds the relay's lock."""
        while not self.is_at_end and (max_reads := max_reads - 1) >= 0:
            if (data := self._read()) is None and not (is_last and self.target is None):
                break
            if data and self.target is not None:
                self._buffer.append(data)
            if data and self.is_stdout:
                self._relay.node.printed(data, "direct")
            self.is_at_end, self._has_reported = not data, True
            self._relay.report(ProcessEvent(self._name, data or b"", 0 if data else CLOSED))
        if is_last and not self.is_an_output and not self._has_reported:
            # The child stopped reading before the program wrote. An empty piece tells a replay
            # that there was an input, so that what the program sends too late is no divergence.
            self._has_reported = True
            self._relay.report(ProcessEvent("stdin"))

    def _read(self) -> bytes | None:
        """Return the available bytes, `b""` at the end, or None if there are none yet."""
        try:
            if self.target is None:
                data = posix.pread(self.source, 1 << 20, self._offset)
                self._offset += len(data)
                return data or None
            if children.wait_for({self.source: select.POLLIN}, 0):
                return posix.read(self.source, 1 << 16)
        except BlockingIOError:
            pass
        except OSError:
            return b""  # This is how a terminal reports that its other end is closed.
        return None

    def write(self) -> bool:
        with self._writing:
            if self.terminal is not None and not self._is_closed:
                self.terminal.mirror()
            while self._buffer and not self._is_closed:
                if not children.write_all(self.target, self._buffer.popleft()):
                    return False
        return True

    def catch_up(self) -> None:
        """After the child exits, pass on its buffered output, so the program sees it at once."""
        if self.is_shared:
            self.write()
        elif self.target is not None:
            # A pipe takes the rest at once, unless the program is yet to read much of it.
            deadline = monotonic() + _TICK
            while not self._is_closed and monotonic() < deadline:
                sleep(0.0002)

    def close(self) -> None:
        _streams.discard(self)
        with self._writing:
            self._is_closed = self.is_at_end = True
            close_tracked(self.source)
            close_tracked(self.target)


class _Terminal:
    """A child's pseudo-terminal, whose size and settings are kept in step with the real one."""

    def __init__(self, ours: int, real: int) -> None:
        self._ours, self._real = ours, real
        settings = termios.tcgetattr(real)
        self._processes_output = settings[1] & termios.OPOST
        settings[1] &= ~termios.OPOST  # The real terminal processes the output.
        termios.tcsetattr(ours, termios.TCSANOW, settings)
        self._settings = termios.tcgetattr(ours)
        self.mirror()

    def mirror(self) -> None:
        with contextlib.suppress(OSError, termios.error):
            size = fcntl.ioctl(self._real, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self._ours, termios.TIOCSWINSZ, size)
            if (settings := termios.tcgetattr(self._ours)) != self._settings:
                self._settings = list(settings)
                settings[1] |= self._processes_output
                termios.tcsetattr(self._real, termios.TCSANOW, settings)


def _is_merged(out: int, err: int) -> bool:
    """Return whether stdout and stderr go to one place, so must share a pipe to stay in order."""
    try:
        first, second = os.fstat(1 if out == -1 else out), os.fstat(2 if err == -1 else err)
    except OSError:
        return False
    return os.path.samestat(first, second) and not (err == -1 and os.isatty(2))


def is_fed_by_the_program(stdin: int) -> bool:
    """Return whether a child's stdin is a pipe that this process, not another child, writes to."""
    if stdin <= 0:
        return False
    status = os.fstat(stdin)
    is_pipe = stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
    return is_pipe and status.st_ino not in _outputs_read_by_a_child


def note_output(pipe: Any) -> None:
    """Remember the pipe of a child's output, in case it becomes another child's input."""
    if pipe is not None:
        _outputs_read_by_a_child[os.fstat(pipe.fileno()).st_ino] = pipe


def detach_at_exit() -> None:
    """Let `cat` copy children's stdin and inherited output, as they may outlive this process."""
    for stream in list(_streams):
        if stream.is_shared or not stream.is_an_output:
            _streams.discard(stream)
            stream.write()
            actions = [
                (os.POSIX_SPAWN_DUP2, stream.source, 0),
                (os.POSIX_SPAWN_DUP2, stream.target, 1),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            ]
            with contextlib.suppress(OSError):
                posix.posix_spawnp("cat", ["cat"], {"PATH": os.defpath}, file_actions=actions)


def forget_after_fork() -> None:
    _streams.clear()
    children.forget_after_fork()
