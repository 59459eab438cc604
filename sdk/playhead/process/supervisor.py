"""Supervises one program: enforces its timeout, drains its output, and kills all that it started.

The supervisor is a separate process, so it cleans up even if its caller is killed. This file
imports only the standard library, since it is also run as a script for each fresh process.
"""

import contextlib
import json
import os
import resource
import select
import signal
import sys
import time
from collections.abc import Iterator

_TAIL_BYTES = 8192
_POLL_SECONDS = 0.01
_PR_SET_CHILD_SUBREAPER = 36


def fork_supervised(control_socket: int, timeout: float) -> None:
    """Fork, and return only in the child. The parent supervises it, reports and exits.

    The report is JSON on the socket `control_socket`. Closing the other end stops the child early.
    """
    _adopt_orphans()
    output, into_output = os.pipe()
    if (pid := os.fork()) == 0:
        os.setsid()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(into_output, 1)
        os.dup2(into_output, 2)
        for descriptor in (output, into_output, control_socket):
            os.close(descriptor)
        return
    try:
        os.close(into_output)
        ended, tail = _watch(pid, output, control_socket, time.monotonic() + timeout)
        status = _kill_all(pid)
        report = {"status": status, "timed_out": not ended, "output": tail.decode(errors="replace")}
        with open(control_socket, "w") as file:
            json.dump(report, file)
    finally:
        os._exit(0)


def _watch(pid: int, output: int, control_socket: int, deadline: float) -> tuple[bool, bytes]:
    """Wait for the child. Return whether it exited by itself, and the tail of its output."""
    tail, poll = b"", select.poll()
    poll.register(output, select.POLLIN)
    poll.register(control_socket, select.POLLIN)
    while True:
        # Do not reap it yet, or its id could be reused by an unrelated process group.
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        ready = dict(poll.poll(0 if ended else _POLL_SECONDS * 1000))
        if output in ready:
            if piece := os.read(output, 1 << 20):
                tail = (tail + piece)[-_TAIL_BYTES:]
            else:
                poll.unregister(output)
        if ended or control_socket in ready or time.monotonic() > deadline:
            return ended, tail


def _kill_all(pid: int) -> int:
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with contextlib.suppress(ChildProcessError):  # No child is left.
        for _ in range(500):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for orphan in _children():
                with contextlib.suppress(OSError):
                    os.kill(orphan, signal.SIGKILL)
            time.sleep(_POLL_SECONDS)
    return status


def _adopt_orphans() -> None:
    """On Linux, become the parent of orphaned descendants, so that daemons can be killed too."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _children() -> Iterator[int]:
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(name)


def _main(control_socket: str, timeout: str, *command: str) -> None:
    fork_supervised(int(control_socket), float(timeout))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", flush=True)
        os._exit(127)


if __name__ == "__main__":
    _main(*sys.argv[1:])
