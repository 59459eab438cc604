"""Plays back a recorded child process over real pipes, from a thread."""

from __future__ import annotations

import _thread
import errno
import itertools
import os
import select
import signal
from _queue import SimpleQueue
from collections.abc import Callable

from playhead.boundary import lanes
from playhead.boundary.lanes import Lane
from playhead.boundary.native import posix
from playhead.boundary.real_time import monotonic, sleep
from playhead.boundary.scope import NULL_SCOPE, CallObserver, current
from playhead.boundary.system import stdout
from playhead.boundary.system.programs import ProcessScript
from playhead.envelope.process import CLOSED, ProcessEvent
from playhead.integrations.programs import children, relay
from playhead.integrations.programs.children import close_tracked, track

_TICK = 0.002
_FATAL = frozenset({signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP})
# No system gives out an id this large, so a signal that bypasses the hooks kills nothing.
_pids = itertools.count(2**30)


class Player:
    """Imitates one stubbed child: consumes its input, writes its recorded output, and exits."""

    def __init__(
        self, node: CallObserver, script: ProcessScript, lane: Lane, ends: list[int]
    ) -> None:
        """Start playing. `ends` are the child's stdin, stdout and stderr, or -1 if inherited."""
        stdin, out, err = ends
        self.pid = next(_pids)
        self.status: int | None = None
        self.is_timeout_due = False
        self._node, self._script, self._lane = node, script, lane
        self._stdin = track(os.dup(stdin)) if relay.is_fed_by_the_program(stdin) else None
        self._outputs = {"stdout": _Output(out, 1), "stderr": _Output(err, 2)}
        self._received, self._is_input_closed = bytearray(), self._stdin is None
        self._signals: list[int] = []
        self._polls = 0
        self._is_blocked = self._is_run_over = self._is_done = False
        self.exited, self._exiting = map(track, os.pipe())
        """`exited` is a descriptor that becomes readable when the child exits."""
        children.running[self.pid] = self
        _thread.start_new_thread(self._run, ())

    def _run(self) -> None:
        current.set(NULL_SCOPE)
        lanes.thread.lane = self._lane
        status = None
        try:
            status = self._play()
        except BaseException:  # The replay has failed, and reports that itself.
            status = -signal.SIGKILL
        self._is_done = True
        while status is None and self.pid in children.running and not self._script.is_over():
            # It was still running when the recorded run ended.
            status = next((-each for each in self._signals if each in _FATAL), None)
            sleep(10 * _TICK)
        for output in self._outputs.values():
            output.close()
        if self._stdin is not None:
            close_tracked(self._stdin)
        self._exit(status or 0)

    def _play(self) -> int | None:
        script, status = self._script, None
        while (event := script.peek()) is not None:
            if event.name == "stdin":
                self._await(lambda: script.has_input(self._received, self._is_input_closed), event)
            if (killed := self._await_turn(event)) is not None:
                script.abandon()
                return killed
            if event.name == "signal":
                self._await(lambda: bool(self._signals), event)
                del self._signals[:1]
            elif event.name == "timeout":
                self.is_timeout_due = True
                self._await(lambda: not self.is_timeout_due or bool(self._signals), event)
                self.is_timeout_due = False
            elif event.name == "exit":
                self._receive(0)
                status = event.number
            event = script.take(self._received)
            if event.name in self._outputs:
                self._write_output(event)
            elif event.name == "exit" and script.peek() is not None:
                self._exit(event.number)  # A grandchild still has the output open.
        self._receive(0)
        script.end(self._received)
        return status

    def _await_turn(self, event: ProcessEvent) -> int | None:
        """Wait until the next event is due. Return an exit status if the child is killed first."""
        while self._script.is_delayed_by_fault() and not self._is_run_over:
            if killed := next((each for each in self._signals if each in _FATAL), None):
                return -killed
            self._is_blocked = True
            sleep(_TICK)
        self._is_blocked = False
        self._script.wait_turn()
        return None

    def _await(self, has_happened: Callable[[], bool], event: ProcessEvent) -> None:
        """Wait for the program to do what it did in the recording, such as sending input."""
        began = monotonic()
        while True:
            is_last_look = self._is_run_over or (
                event.name == "stdin" and not _FATAL.isdisjoint(self._signals)
            )
            self._receive(0)
            if has_happened():
                break
            self._is_blocked = True
            if is_last_look or self._script.should_give_up(began):
                if event.name == "stdin" or not self._is_run_over:
                    self._script.missed(self._received)
                break
            self._receive(_TICK)
        self._is_blocked = False

    def _receive(self, seconds: float) -> None:
        if self._stdin is None or self._is_input_closed:
            sleep(seconds)
            return
        while children.wait_for({self._stdin: select.POLLIN}, seconds):
            data, seconds = posix.read(self._stdin, 1 << 16), 0
            self._received += data
            if not data:
                self._is_input_closed = True
            if not data or len(self._received) > 1 << 28:
                return

    def _write_output(self, event: ProcessEvent) -> None:
        output = self._outputs[event.name]
        if event.number == CLOSED:
            output.close()
            return
        if output.is_stdout and event.name == "stdout":
            self._node.printed(event.data, "direct")
        output.write(event.data)

    def _exit(self, status: int) -> None:
        if self.status is None:
            for output in self._outputs.values():
                output.catch_up()
            self.status = status
            close_tracked(self._exiting)

    def end_with_the_run(self) -> None:
        self._is_run_over = True
        self._script.stop_waiting()
        while not self._is_done:
            sleep(_TICK / 4)

    def wait(self, timeout: float | None) -> bool:
        """Wait for the exit, or return False on a timeout. A recorded timeout happens at once."""
        deadline = None if timeout is None else monotonic() + timeout
        while self.status is None:
            if deadline is not None and self.should_time_out(deadline):
                return False
            children.wait_for({self.exited: select.POLLIN}, _TICK)
        return True

    def should_time_out(self, deadline: float) -> bool:
        """Return whether a timeout was recorded here, or the child is blocked past `deadline`."""
        # The deadline applies only while the child is blocked, so a slow replay never times out.
        return self.is_timeout_due or (self._is_blocked and monotonic() > deadline)

    def is_still_writing(self) -> bool:
        return any(output.is_behind for output in self._outputs.values())

    # The `ChildProcess` protocol.

    def waitpid(self, options: int) -> tuple[int, int]:
        if options & os.WNOHANG and self.status is None:
            return 0, 0
        self.wait(None)
        if children.running.pop(self.pid, None) is None:
            raise ChildProcessError(errno.ECHILD, os.strerror(errno.ECHILD))
        close_tracked(self.exited)
        self._script.check()
        return self.pid, children.wait_status(self.status or 0)

    def signal(self, number: int) -> bool:
        if number:
            self._signals.append(number)
        return False

    def poll(self) -> bool:
        """Return False, meaning "still running", as many times as `poll` did when recorded."""
        if (recorded := self._script.polls) is None:
            return True
        self._polls += 1
        if self._polls == recorded + 1:
            deadline = monotonic() + 0.5
            while self.status is None and not self._is_blocked and monotonic() < deadline:
                sleep(_TICK / 4)
        return self._polls > recorded

    def polled(self, has_exited: bool) -> None:
        pass

    def timed_out(self) -> None:
        self.is_timeout_due = False

    def written_by(self, tool: str) -> None:
        pass


class _Output:
    """A stubbed child's stdout or stderr, written by a thread so that a full pipe cannot block."""

    def __init__(self, given: int, inherited: int) -> None:
        target = inherited if given == -1 else given
        self.is_stdout = stdout.is_stdout(target)
        self._descriptor: int | None = track(os.dup(target))
        self._is_shared = target <= 2
        self._queue: SimpleQueue[bytes | None] | None = None
        self._queued = self._written = 0

    @property
    def is_behind(self) -> bool:
        return self._written < self._queued

    def write(self, data: bytes) -> None:
        if self._descriptor is None:
            return
        if self._is_shared:
            children.write_all(self._descriptor, data)
            return
        if self._queue is None:
            self._queue = SimpleQueue()
            _thread.start_new_thread(self._run, (self._descriptor, self._queue))
        self._queued += 1
        self._queue.put(data)
        self.catch_up()

    def catch_up(self) -> None:
        deadline = monotonic() + 5 * _TICK
        while self.is_behind and monotonic() < deadline:
            sleep(0.0001)

    def _run(self, descriptor: int, queue: SimpleQueue[bytes | None]) -> None:
        while (data := queue.get()) is not None:
            children.write_all(descriptor, data)
            self._written += 1
        close_tracked(descriptor)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            close_tracked(descriptor) if self._queue is None else self._queue.put(None)
