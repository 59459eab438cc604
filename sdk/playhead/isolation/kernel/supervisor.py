"""The side of the process that started a replay: it allows or refuses each stopped system call."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import socket
import stat
import struct
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence

from playhead.boundary.native import fcntl
from playhead.boundary.scope import NOTHING, inside
from playhead.isolation.kernel import calls, passes
from playhead.isolation.kernel.caller import Caller
from playhead.isolation.mailbox import Mailbox
from playhead.isolation.policy import is_harmless_device, is_within

_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_UNNAMED = getattr(os, "O_TMPFILE", -1)
# The C library asks these about users and names, or logs there, and does without them.
_SYSTEM_SOCKETS = ("/var/run/nscd/", "/run/nscd/", "/run/systemd/", "/dev/log", "/var/lib/sss/")
_LOOPBACK = ("127.", "::1", "0.0.0.0")

AllowHost = Callable[[str, int | None], bool]


@contextlib.contextmanager
def supervising(
    own_folder: str, scratch: str, writes: Sequence[str], allow_host: AllowHost | None
) -> Iterator[str]:
    """Gives the address that `filter.confine` takes. After the block, each stopped call fails."""
    address = f"\0playhead-{os.urandom(16).hex()}"
    judge = _Judge(os.path.realpath(own_folder), scratch, writes, allow_host)
    stopped, stop = socket.socketpair()
    with stopped, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.bind(address)
        server.listen()
        with inside(NOTHING):
            thread = threading.Thread(target=_serve, args=(server, stopped, judge), daemon=True)
            thread.start()
        try:
            yield address
        finally:
            stop.close()
            thread.join()


def _serve(server: socket.socket, stopped: socket.socket, judge: _Judge) -> None:
    poll, listener = select.poll(), None
    poll.register(server, select.POLLIN)
    poll.register(stopped, select.POLLIN)
    try:
        while stopped.fileno() not in (ready := dict(poll.poll())):
            if server.fileno() in ready:
                with contextlib.suppress(OSError, struct.error), server.accept()[0] as line:
                    if (
                        received := _greet(line, judge, has_filter=listener is not None)
                    ) is not None:
                        poll.register(listener := received, select.POLLIN)
            elif listener is not None and ready[listener] & select.POLLIN:
                _answer(listener, judge)
            elif listener is not None:
                poll.unregister(listener)  # All of its processes have ended.
    finally:
        if listener is not None:
            os.close(listener)


def _greet(line: socket.socket, judge: _Judge, *, has_filter: bool) -> int | None:
    pid, user, _ = struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if user != os.geteuid():
        return None
    (probe,) = struct.unpack("Q", line.recv(8))
    try:
        Caller(pid).memory(probe, 8)
        judge.python = Caller(pid).program()
    except OSError:
        line.send(b"no memory")
        return None
    os.makedirs(passes.folder_in(judge.scratch), exist_ok=True)
    line.send(b"has it" if has_filter else b"go")
    received = [] if has_filter else socket.recv_fds(line, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]
    return next(iter(received), None)


def _answer(listener: int, judge: _Judge) -> None:
    with contextlib.suppress(OSError):  # The thread was killed or interrupted meanwhile.
        fcntl.ioctl(listener, _RECEIVE, buffer := bytearray(_NOTIFICATION.size))
        id, thread, _, number, _, _, *args = _NOTIFICATION.unpack(buffer)
        try:
            failure = judge.decide(call := judge.calls[number], Caller(thread, call, args))
        except (OSError, struct.error):
            failure = errno.EFAULT
        fcntl.ioctl(listener, _SEND, _RESPONSE.pack(id, 0, -failure, 0 if failure else _CONTINUE))


class _Judge:
    """Each decision is 0 for a call that may go on, or the error that it is to fail with."""

    def __init__(
        self, own_folder: str, scratch: str, writes: Sequence[str], allow_host: AllowHost | None
    ) -> None:
        architecture = calls.this_architecture()
        self.calls = architecture.calls if architecture else {}
        self.python, self.scratch = "", scratch
        self._own, self._writes, self._allow_host = own_folder, writes, allow_host
        self._mailbox, self._told = Mailbox(scratch), set[tuple[str, str]]()
        self._temporary: set[str] = set()

    def decide(self, call: calls.SystemCall, caller: Caller) -> int:
        if call.effect in ("send", "message"):
            address = caller.address()
            return 0 if address is None else self._network(caller, *address)
        flags = caller.flags() if call.effect == "open" else 0
        follows = call.effect in ("open", "run") or call.name in ("chmod", "truncate", "utimes")
        paths = caller.paths(follow=follows)
        if call.effect == "run":
            return self._program(caller, paths[0])
        is_there = os.path.lexists(paths[0])
        makes = call.effect == "create" or flags & os.O_CREAT
        if (is_there and call.effect == "create") or not (is_there or makes):
            return 0  # It fails by itself.
        if call.effect == "open" and not self._changes(paths[0], flags):
            return 0
        return max(map(self._disk, paths))

    def _changes(self, path: str, flags: int) -> bool:
        """A temporary file of a native library's own is no effect."""
        if flags & _UNNAMED == _UNNAMED or not flags & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC):
            return False
        is_new = flags & os.O_EXCL and not os.path.lexists(path)
        if is_new and os.path.dirname(path) in (tempfile.gettempdir(), "/var/tmp"):
            self._temporary.add(path)
        return True

    def _disk(self, path: str) -> int:
        if is_within(path, [self._own]) or is_harmless_device(path) or path in self._temporary:
            return 0
        if "/__pycache__" in path:
            return errno.EACCES
        is_pipe = os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)
        if is_pipe or is_within(path, self._writes) or "disk" in passes.held(self.scratch):
            return self._tell("wrote", path, 0)
        return self._tell("write", path, errno.EACCES)

    def _network(self, caller: Caller, host: str, port: int | None) -> int:
        if port is None and (is_within(host, [self._own]) or host.startswith("@listener-")):
            return 0
        held, allow = passes.held(self.scratch), self._allow_host
        address = host if port is None else f"{host}:{port}"
        is_lookup = host.startswith(_SYSTEM_SOCKETS) or port in (0, 53) or "lookup" in held
        if "network" in held:
            return 0 if is_lookup else self._tell("reached", address, 0)
        if allow is not None:
            names = [each.removeprefix("host=") for each in held if each.startswith("host=")]
            for name in names:
                allow(name, None)  # From now on its addresses are allowed too.
            if port == 53 or allow(host, port):
                return 0 if is_lookup else self._tell("reached", address, 0)
        if port and host.startswith(_LOOPBACK) and caller.listens_on(port):
            return 0
        if is_lookup and (port != 53 or "lookup" in held):
            return errno.ECONNREFUSED
        return self._tell("connect", address, errno.ECONNREFUSED)

    def _program(self, caller: Caller, path: str) -> int:
        """Python isolates itself, and a program that was allowed may start others."""
        if not os.path.isfile(path) or path == self.python or caller.program() != self.python:
            return 0
        return (
            0 if "program" in passes.held(self.scratch) else self._tell("run", path, errno.EACCES)
        )

    def _tell(self, what: str, subject: str, decision: int) -> int:
        if (what, subject) not in self._told and len(self._told) < 1000:
            self._told.add((what, subject))
            self._mailbox.post(**{"refused" if decision else "allowed": [what, subject]})
        return decision
