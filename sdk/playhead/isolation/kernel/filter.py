"""Runs in the replayed process: installs the seccomp filter, and connects it to the supervisor."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct
import sys
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.system.files import WRITE_FLAGS
from playhead.isolation.kernel import calls, passes
from playhead.isolation.kernel.passes import Passes

# Classic BPF, and the layout of `struct seccomp_data`.
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000

_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_ALL_THREADS, _NEW_LISTENER, _WAIT_KILLABLE = 1 | 16, 8, 32

# Flags that mark the one `sendmsg` that is not paused: it sends the listener to the supervisor.
_LISTENER_FLAGS = 0x4000 | 0x80 | 0x4

_LOOK_UPS = ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr", "getnameinfo")

Instruction = tuple[int, int, int, int]


def confine(address: str, scratch: str) -> str | None:
    """Put this process and all its children under the supervisor at `address`.

    Return None, or the reason why that is not possible here.
    """
    architecture = calls.this_architecture()
    if sys.platform != "linux" or architecture is None or struct.calcsize("P") != 8:
        return "that takes 64-bit Linux on x86 or Arm"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control_socket:
        try:
            control_socket.connect(address)
            probe = ctypes.create_string_buffer(b"playhead")
            control_socket.send(struct.pack("Q", ctypes.addressof(probe)))
            if (answer := control_socket.recv(16)) == b"no memory":
                return "the supervisor may not read this process's memory"
            if answer == b"go":  # Otherwise it has had the filter since before an `exec`.
                listener = _install(architecture)
                rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener)
                control_socket.sendmsg([b"."], [rights], _LISTENER_FLAGS)
                os.close(listener)
        except OSError as error:
            return f"the kernel did not take a seccomp filter ({error.strerror})"
    join(scratch)
    return None


def join(scratch: str) -> None:
    """Let this process grant temporary permissions (`passes.py`), if there is a supervisor."""
    if Passes.folder is not None or not os.path.isdir(passes.folder_in(scratch)):
        return
    Passes.folder = passes.folder_in(scratch)

    # The C resolver opens sockets of its own. The name that it looks up was already checked.
    def look_up(original: Any, *args: Any, **kwargs: Any) -> Any:
        with passes.granted("lookup"):
            return original(*args, **kwargs)

    for name in _LOOK_UPS:
        Patches().around(socket, name)(look_up)


def _install(architecture: calls.Architecture) -> int:
    code = b"".join(struct.pack("HBBI", *each) for each in _program(architecture))
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    flags = _ALL_THREADS | _NEW_LISTENER
    for each in (flags | _WAIT_KILLABLE, flags):  # The first needs Linux 5.19, the second 5.7.
        numbers = map(ctypes.c_long, (architecture.seccomp, _SET_MODE_FILTER, each))
        if (listener := int(libc.syscall(*numbers, program))) >= 0:
            return listener
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _program(architecture: calls.Architecture) -> list[Instruction]:
    allow, ask = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _ASK)
    not_there = _RETURN, 0, 0, _FAIL | errno.ENOSYS
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture.audit_code), not_there]
    # Disable io_uring, whose operations bypass seccomp. Its users fall back on plain calls.
    program += [(_LOAD, 0, 0, _NUMBER), (_IF_EQUAL, 0, 1, calls.IO_URING_SETUP), not_there]
    for number, call in architecture.calls.items():
        steps = [ask]
        if call.effect == "open" and call.argument is not None:
            steps = [_load(call.argument), (_IF_ANY_BIT, 0, 1, WRITE_FLAGS), ask, allow]
        elif call.name == "sendto":  # With no address it is a plain `send`.
            steps = [_load(5), (_IF_EQUAL, 1, 0, 0), ask, allow]
        elif call.name == "sendmsg":
            steps = [_load(2), (_IF_EQUAL, 1, 0, _LISTENER_FLAGS), ask, allow]
        program += [(_IF_EQUAL, 0, len(steps), number), *steps]
    return [*program, allow]


def _load(argument: int) -> Instruction:
    """Return the instruction that loads the low 32 bits of an argument."""
    return _LOAD, 0, 0, _ARGUMENTS + 8 * argument
