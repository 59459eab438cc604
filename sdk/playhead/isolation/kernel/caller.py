"""Reads the arguments of a paused system call from the calling thread, through `/proc`."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
from collections.abc import Sequence

from playhead.boundary.native import posix
from playhead.isolation.kernel.calls import SystemCall
from playhead.isolation.policy import is_harmless_device

_INT_MASK = 0xFFFFFFFF
_AT_FDCWD = -100 & _INT_MASK
_MAX_PATH = 4096
_LISTENING = "0A"

Address = tuple[str, int | None]


def read_memory(thread: int, address: int, size: int) -> bytes:
    descriptor = posix.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return posix.pread(descriptor, size, address)
    except OverflowError:
        raise OSError from None
    finally:
        posix.close(descriptor)


def program_of(thread: int) -> str:
    return posix.readlink(f"/proc/{thread}/exe")


class Caller:
    """A thread in a system call. Methods raise `OSError` if it is gone or passed a bad pointer."""

    def __init__(self, thread: int, call: SystemCall, args: Sequence[int]) -> None:
        self.thread, self._call, self._args = thread, call, args
        self._folder = f"/proc/{thread}"

    def flags(self) -> int:
        """Return the flags of a call that opens a file."""
        call = self._call
        if call.name == "openat2":
            return int.from_bytes(read_memory(self.thread, self._args[2], 8), "little")
        return os.O_CREAT | os.O_WRONLY if call.argument is None else self._args[call.argument]

    def paths(self, *, follow: bool) -> list[str]:
        return [self._path(*places, follow) for places in self._call.paths]

    def _path(self, folder_at: int | None, text_at: int | None, follow: bool) -> str:
        pointer = 0 if text_at is None else self._args[text_at]
        data = read_memory(self.thread, pointer, _MAX_PATH) if pointer else b""
        path = os.fsdecode(data.partition(b"\0")[0])
        if not path.startswith("/"):
            folder = _AT_FDCWD if folder_at is None else self._args[folder_at] & _INT_MASK
            link = "cwd" if folder == _AT_FDCWD else f"fd/{folder}"
            path = os.path.join(posix.readlink(f"{self._folder}/{link}"), path)
        path = os.path.normpath(path)
        if is_harmless_device(path) or not path.startswith("/"):  # A pipe or socket has no path.
            return path if path.startswith("/") else os.devnull
        above, name = os.path.split(path)
        return os.path.realpath(path) if follow else os.path.join(os.path.realpath(above), name)

    def address(self) -> Address | None:
        """Return the destination: `(host, port)`, `(path, None)` for a Unix socket, or None."""
        call = self._call
        assert call.argument is not None
        pointer, size = self._args[call.argument : call.argument + 2]
        if call.effect == "message":
            pointer, size = struct.unpack("QI", read_memory(self.thread, pointer, 12))
        data = read_memory(self.thread, pointer, min(size & 0xFFFF, 128)) if pointer else b""
        family, port = int.from_bytes(data[:2], "little"), int.from_bytes(data[2:4], "big")
        if family == socket.AF_INET and len(data) >= 8:
            return socket.inet_ntop(family, data[4:8]), port
        if family == socket.AF_INET6 and len(data) >= 24:
            return socket.inet_ntop(family, data[8:24]).removeprefix("::ffff:"), port
        if family != socket.AF_UNIX:
            return None
        if data[2:3] == b"\0":
            return "@" + os.fsdecode(data[3:].rstrip(b"\0")), None
        path = os.fsdecode(data[2:].partition(b"\0")[0])
        return os.path.join(posix.readlink(f"{self._folder}/cwd"), path), None

    def listens_on(self, port: int) -> bool:
        sockets = set()
        for name in posix.listdir(f"{self._folder}/fd"):
            with contextlib.suppress(OSError):
                sockets.add(posix.readlink(f"{self._folder}/fd/{name}"))
        for table in ("tcp", "tcp6"):
            with contextlib.suppress(OSError), open(f"{self._folder}/net/{table}") as rows:
                for row in map(str.split, rows):
                    is_it = row[1].endswith(f":{port:04X}") and row[3] == _LISTENING
                    if is_it and f"socket:[{row[9]}]" in sockets:
                        return True
        return False
