"""Starts a command once with its libraries imported, and forks a copy of it for each replay.

The server pauses in `sitecustomize`. Each copy continues from there, so its arguments, `__main__`,
exit handlers and exit status are those of a fresh process.
"""

import atexit
import contextlib
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from playhead.process import launch, preload, supervisor
from playhead.process.preload import PreloadError
from playhead.runtime import ipc
from playhead.runtime.ipc import IpcDirectory

_MAX_MESSAGE_BYTES = 1 << 16
_TORN_DOWN = frozenset({"__main__", "__mp_main__", "builtins", "sys"})


class ForkServer:
    """The client side of a fork server. The server process starts at the first `fork`."""

    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str], survey: Mapping[str, Any]
    ) -> None:
        self._command, self._variables, self._survey = command, variables, survey
        self._requests, self._child_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._refusal: str | None = None

    def fork(self, control_socket: socket.socket, ipc_dir: IpcDirectory, timeout: float) -> None:
        """Have the server fork a copy of the program, or raise `PreloadError` if it cannot.

        The copy's supervisor reports how it ended on `control_socket`.
        """
        with self._lock:
            if self._process is None and self._refusal is None:
                self._refusal = self._start(timeout)
            if self._refusal is not None:
                raise PreloadError(self._refusal)
            request = json.dumps([str(ipc_dir.folder), timeout]).encode()
            try:
                socket.send_fds(self._requests, [request], [control_socket.fileno()])
            except OSError:
                raise PreloadError("the process that held its libraries has ended") from None

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._requests.shutdown(socket.SHUT_RDWR)
        with self._lock:
            self._refusal = "the runner has been closed"
            self._requests.close()
            self._child_end.close()
            if self._process is not None:
                self._process.wait()

    def _start(self, timeout: float) -> str | None:
        """Start the server process. Return why it cannot be used, or None if it is ready."""
        with launch.new_ipc_directory() as ipc_dir, self._child_end as child_end:
            ipc_dir.put("serve", {"control": child_end.fileno(), "survey": self._survey})
            self._process = subprocess.Popen(
                self._command,
                env=launch.environment_for(self._command, ipc_dir, self._variables),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[child_end.fileno()],
                start_new_session=True,
            )
            child_end.close()
            self._requests.settimeout(timeout)
            try:
                refusal: str | None = json.loads(self._requests.recv(_MAX_MESSAGE_BYTES))
            except (OSError, ValueError):
                refusal = "its libraries could not be imported before the program"
            if refusal is not None:
                with contextlib.suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            return refusal


def serve(folder: str) -> str:
    """Run the server loop. Return only in a forked copy, with that copy's IPC directory."""
    plan = IpcDirectory(Path(folder)).get("serve")
    del os.environ[ipc.VARIABLE]  # A library may start another Python, which must not attach.
    requests = socket.socket(fileno=plan["control"])
    requests.set_inheritable(False)
    held: list[Any] = []
    atexit.register(_skip_teardown, held)  # Registered first, so that it runs last.
    try:
        preload.preload(plan["survey"])
    except PreloadError as reason:
        requests.send(json.dumps(str(reason)[:1000]).encode())
        os._exit(0)
    sys.stdout.flush()
    sys.stderr.flush()
    held += held, {name: each for name, each in sys.modules.items() if name not in _TORN_DOWN}
    gc.freeze()  # Otherwise each copy's garbage collector would touch, and so copy, every page.
    requests.send(b"null")
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, _MAX_MESSAGE_BYTES, 1)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG if request else 0)[0]:
                pass
        if not request:
            os._exit(0)
        if os.fork() == 0:
            requests.close()
            folder, timeout = json.loads(request)
            supervisor.fork_supervised(descriptors[0], timeout)
            os.environ[ipc.VARIABLE] = folder
            return str(folder)
        os.close(descriptors[0])


def _skip_teardown(held: list[Any]) -> None:
    """Stop Python from freeing the preloaded libraries at exit, which takes a third of a replay.

    `held[1]` has those modules by name. Python does not clear a module that is not in
    `sys.modules`, and never frees `held`, a reference cycle under `gc.freeze()`. The application's
    modules stay in `sys.modules` and are cleared as usual, so the files that they opened are
    closed.
    """
    held.append(list(sys.modules.values()))
    for name in held[1]:
        sys.modules.pop(name, None)
