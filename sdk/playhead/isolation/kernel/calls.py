"""The system calls that the filter pauses: their numbers, and what their arguments mean."""

from __future__ import annotations

import platform
from typing import Literal, NamedTuple

Effect = Literal["open", "create", "change", "send", "message", "run"]


class SystemCall(NamedTuple):
    name: str
    x86_64: int
    aarch64: int | None
    effect: Effect
    paths: tuple[tuple[int | None, int | None], ...] = ()
    """For each path that it takes, the positions of the `dir_fd` and path arguments."""
    argument: int | None = None
    """The argument position of an `open`'s flags, or of a socket address."""


_FIRST, _AT, _BY_DESCRIPTOR = ((None, 0),), ((0, 1),), ((0, None),)

CALLS = (
    SystemCall("open", 2, None, "open", _FIRST, 1),
    SystemCall("openat", 257, 56, "open", _AT, 2),
    SystemCall("openat2", 437, 437, "open", _AT),
    SystemCall("creat", 85, None, "open", _FIRST),
    SystemCall("mkdir", 83, None, "create", _FIRST),
    SystemCall("mkdirat", 258, 34, "create", _AT),
    SystemCall("mknod", 133, None, "create", _FIRST),
    SystemCall("mknodat", 259, 33, "create", _AT),
    SystemCall("link", 86, None, "create", ((None, 1),)),
    SystemCall("linkat", 265, 37, "create", ((2, 3),)),
    SystemCall("symlink", 88, None, "create", ((None, 1),)),
    SystemCall("symlinkat", 266, 36, "create", ((1, 2),)),
    SystemCall("unlink", 87, None, "change", _FIRST),
    SystemCall("unlinkat", 263, 35, "change", _AT),
    SystemCall("rmdir", 84, None, "change", _FIRST),
    SystemCall("rename", 82, None, "change", ((None, 0), (None, 1))),
    SystemCall("renameat", 264, 38, "change", ((0, 1), (2, 3))),
    SystemCall("renameat2", 316, 276, "change", ((0, 1), (2, 3))),
    SystemCall("truncate", 76, 45, "change", _FIRST),
    SystemCall("chmod", 90, None, "change", _FIRST),
    SystemCall("fchmod", 91, 52, "change", _BY_DESCRIPTOR),
    SystemCall("fchmodat", 268, 53, "change", _AT),
    SystemCall("fchmodat2", 452, 452, "change", _AT),
    SystemCall("chown", 92, None, "change", _FIRST),
    SystemCall("lchown", 94, None, "change", _FIRST),
    SystemCall("fchown", 93, 55, "change", _BY_DESCRIPTOR),
    SystemCall("fchownat", 260, 54, "change", _AT),
    SystemCall("utime", 132, None, "change", _FIRST),
    SystemCall("utimes", 235, None, "change", _FIRST),
    SystemCall("futimesat", 261, None, "change", _AT),
    SystemCall("utimensat", 280, 88, "change", _AT),
    SystemCall("setxattr", 188, 5, "change", _FIRST),
    SystemCall("lsetxattr", 189, 6, "change", _FIRST),
    SystemCall("fsetxattr", 190, 7, "change", _BY_DESCRIPTOR),
    SystemCall("removexattr", 197, 14, "change", _FIRST),
    SystemCall("lremovexattr", 198, 15, "change", _FIRST),
    SystemCall("fremovexattr", 199, 16, "change", _BY_DESCRIPTOR),
    SystemCall("connect", 42, 203, "send", argument=1),
    SystemCall("sendto", 44, 206, "send", argument=4),
    SystemCall("sendmsg", 46, 211, "message", argument=1),
    SystemCall("sendmmsg", 307, 269, "message", argument=1),
    SystemCall("execve", 59, 221, "run", _FIRST),
    SystemCall("execveat", 322, 281, "run", _AT),
)

IO_URING_SETUP = 425


class Architecture(NamedTuple):
    audit_code: int
    seccomp: int
    calls: dict[int, SystemCall]


def this_architecture() -> Architecture | None:
    machine = platform.machine()
    known = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}
    if machine not in known:
        return None
    numbered = ((getattr(call, machine), call) for call in CALLS)
    return Architecture(*known[machine], {n: call for n, call in numbered if n is not None})
