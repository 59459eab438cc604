"""Runs in the process that started a replay, and allows or refuses each paused system call."""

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
from playhead.boundary.scope import NULL_SCOPE, inside
from playhead.isolation.kernel import calls, passes
from playhead.isolation.kernel.caller import Caller, program_of, read_memory
from playhead.isolation.mailbox import Mailbox
from playhead.isolation.policy import is_harmless_device, is_within

_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_O_TMPFILE = getattr(os, "O_TMPFILE", -1)
# The C library uses these for user and host lookups and for logging, and works without them.
_SYSTEM_SOCKETS = ("/var/run/nscd/", "/run/nscd/", "/run/systemd/", "/dev/log", "/var/lib/sss/")
_LOOPBACK = ("127.", "::1", "0.0.0.0")

AllowHost = Callable[[str, int | None], bool]


@contextlib.contextmanager
def supervising(
    own_folder: str, scratch: str, writes: Sequence[str], allow_host: AllowHost | None
) -> Iterator[str]:
    """Run the supervisor in a thread, and yield the address to pass to `filter.confine`.

    Writes are allowed in `own_folder` and `writes`. After the block, every paused call fails.
    """
    address = f"\0playhead-{os.urandom(16).hex()}"
    policy = _Policy(os.path.realpath(own_folder), scratch, writes, allow_host)
    stopped, stop = socket.socketpair()
    with stopped, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.bind(address)
        server.listen()
        with inside(NULL_SCOPE):
            thread = threading.Thread(target=_serve, args=(server, stopped, policy), daemon=True)
            thread.start()
        try:
            yield address
        finally:
            stop.close()
            thread.join()


def _serve(server: socket.socket, stopped: socket.socket, policy: _Policy) -> None:
    poll, listener = select.poll(), None
    poll.register(server, select.POLLIN)
    poll.register(stopped, select.POLLIN)
    try:
        while stopped.fileno() not in (ready := dict(poll.poll())):
            if server.fileno() in ready:
                with contextlib.suppress(OSError, struct.error), server.accept()[0] as client:
                    received = _handshake(client, policy, has_filter=listener is not None)
                    if received is not None:
                        poll.register(listener := received, select.POLLIN)
            elif listener is not None and ready[listener] & select.POLLIN:
                _answer(listener, policy)
            elif listener is not None:
                poll.unregister(listener)  # All of its processes have ended.
    finally:
        if listener is not None:
            os.close(listener)


def _handshake(client: socket.socket, policy: _Policy, *, has_filter: bool) -> int | None:
    """Check that the client's memory is readable. Return its seccomp listener, if it sends one."""
    pid, user, _ = struct.unpack("3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if user != os.geteuid():
        return None
    (probe,) = struct.unpack("Q", client.recv(8))
    try:
        read_memory(pid, probe, 8)
        policy.python = program_of(pid)
    except OSError:
        client.send(b"no memory")
        return None
    os.makedirs(passes.folder_in(policy.scratch), exist_ok=True)
    client.send(b"has it" if has_filter else b"go")
    received = [] if has_filter else socket.recv_fds(client, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]
    return next(iter(received), None)


def _answer(listener: int, policy: _Policy) -> None:
    with contextlib.suppress(OSError):  # The thread was killed or interrupted meanwhile.
        fcntl.ioctl(listener, _RECEIVE, buffer := bytearray(_NOTIFICATION.size))
        id, thread, _, number, _, _, *args = _NOTIFICATION.unpack(buffer)
        try:
            failure = policy.decide(call := policy.calls[number], Caller(thread, call, args))
        except (OSError, struct.error):
            failure = errno.EFAULT
        fcntl.ioctl(listener, _SEND, _RESPONSE.pack(id, 0, -failure, 0 if failure else _CONTINUE))


class _Policy:
    """Decides on system calls. A decision is 0 to allow the call, or the errno to fail it with."""

    def __init__(
        self, own_folder: str, scratch: str, writes: Sequence[str], allow_host: AllowHost | None
    ) -> None:
        architecture = calls.this_architecture()
        self.calls = architecture.calls if architecture else {}
        self.python, self.scratch = "", scratch
        self._own, self._writes, self._allow_host = own_folder, writes, allow_host
        self._mailbox, self._reported = Mailbox(scratch), set[tuple[str, str]]()
        self._temporary: set[str] = set()

    def decide(self, call: calls.SystemCall, caller: Caller) -> int:
        if call.effect in ("send", "message"):
            address = caller.address()
            return 0 if address is None else self._network(caller, *address)
        flags = caller.flags() if call.effect == "open" else 0
        follows = call.effect in ("open", "run") or call.name in ("chmod", "truncate", "utimes")
        paths = caller.paths(follow=follows)
        if call.effect == "run":
            return self._program(caller.thread, paths[0])
        is_there = os.path.lexists(paths[0])
        makes = call.effect == "create" or flags & os.O_CREAT
        if (is_there and call.effect == "create") or not (is_there or makes):
            return 0  # It fails by itself.
        if call.effect == "open" and not self._changes(paths[0], flags):
            return 0
        return max(map(self._disk, paths))

    def _changes(self, path: str, flags: int) -> bool:
        """Return whether an `open` changes a file. Note new temp files, which may be written."""
        if flags & _O_TMPFILE == _O_TMPFILE or not flags & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC):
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
            return self._report("wrote", path, 0)
        return self._report("write", path, errno.EACCES)

    def _network(self, caller: Caller, host: str, port: int | None) -> int:
        if port is None and (is_within(host, [self._own]) or host.startswith("@listener-")):
            return 0
        held, allow = passes.held(self.scratch), self._allow_host
        address = host if port is None else f"{host}:{port}"
        is_lookup = host.startswith(_SYSTEM_SOCKETS) or port in (0, 53) or "lookup" in held
        if "network" in held:
            return 0 if is_lookup else self._report("reached", address, 0)
        if allow is not None:
            names = [each.removeprefix("host=") for each in held if each.startswith("host=")]
            for name in names:
                allow(name, None)  # From now on its addresses are allowed too.
            if port == 53 or allow(host, port):
                return 0 if is_lookup else self._report("reached", address, 0)
        if port and host.startswith(_LOOPBACK) and caller.listens_on(port):
            return 0
        if is_lookup and (port != 53 or "lookup" in held):
            return errno.ECONNREFUSED
        return self._report("connect", address, errno.ECONNREFUSED)

    def _program(self, thread: int, path: str) -> int:
        """Decide on an `exec`. Without a pass, Python may run only Python, which isolates itself.

        Any other program was itself allowed, and so may run anything.
        """
        if not os.path.isfile(path) or path == self.python or program_of(thread) != self.python:
            return 0
        is_allowed = "program" in passes.held(self.scratch)
        return 0 if is_allowed else self._report("run", path, errno.EACCES)

    def _report(self, what: str, subject: str, decision: int) -> int:
        if (what, subject) not in self._reported and len(self._reported) < 1000:
            self._reported.add((what, subject))
            self._mailbox.post(**{"refused" if decision else "allowed": [what, subject]})
        return decision
