"""Makes the text in a pickle readable, so that redaction reaches it. Django's cache stores pickles.

A pickle of plain data is stored as that data. One that names a class is never loaded: it is stored
as a list in which its opcodes, in hex, alternate with its strings.
"""

from __future__ import annotations

import io
import pickle
import pickletools
import struct
from typing import Any, NoReturn

PLAIN, PARTS = "$pickle", "$pickle_parts"

_TEXT = ("SHORT_BINUNICODE", "BINUNICODE")
_BYTES = ("SHORT_BINBYTES", "BINBYTES")
_FIRST_WITH_FRAMES = 4


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError("not plain data")


def as_stored(data: bytes) -> dict[str, Any] | None:
    """Return the stored form of a pickle, or None if the bytes are something else."""
    if not (data.startswith(pickle.PROTO) and data.endswith(pickle.STOP)):
        return None
    try:
        parts = _split(data)
    except Exception:
        return None
    try:
        return {PLAIN: _PlainUnpickler(io.BytesIO(data)).load(), "protocol": data[1]}
    except Exception:
        return {PARTS: parts, "protocol": data[1]}


def from_stored(stored: dict[str, Any]) -> bytes:
    """Undo `as_stored`. The strings may have changed their length."""
    protocol = stored.get("protocol", pickle.HIGHEST_PROTOCOL)
    if PLAIN in stored:
        return pickle.dumps(stored[PLAIN], protocol)
    body = b"".join(
        _string_opcode(part, protocol) if index % 2 else bytes.fromhex(part)
        for index, part in enumerate(stored[PARTS])
    )
    frame = pickle.FRAME + struct.pack("<Q", len(body)) if protocol >= _FIRST_WITH_FRAMES else b""
    return pickle.PROTO + bytes([protocol]) + frame + body


def _split(data: bytes) -> list[Any]:
    """Split a pickle at its strings. One that follows a name, as in a dict, goes under it."""
    opcodes = list(pickletools.genops(data))
    ends = [position for _, _, position in opcodes[1:]] + [len(data)]
    if opcodes[-1][2] != len(data) - 1:
        raise ValueError("more follows the pickle")
    parts: list[Any] = [""]
    memo: dict[int, Any] = {}
    top = name = None
    for (opcode, argument, start), end in zip(opcodes[1:], ends[1:], strict=True):
        if opcode.name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            memo[len(memo) if argument is None else argument] = top
        elif opcode.name == "FRAME":
            continue
        else:
            is_string = opcode.name in _TEXT + _BYTES
            is_repeat = opcode.name in ("BINGET", "LONG_BINGET")
            top = argument if is_string else memo.get(argument or 0) if is_repeat else None
            if is_string:
                parts += [top if name is None else {name: top}, ""]
            name = top if name is None and isinstance(top, str) and top.isidentifier() else None
            if is_string:
                continue
        parts[-1] += data[start:end].hex()
    return parts


def _string_opcode(part: Any, protocol: int) -> bytes:
    [value] = part.values() if isinstance(part, dict) else [part]
    if isinstance(value, str):
        data = value.encode("utf-8", "surrogatepass")
        short, long = pickle.SHORT_BINUNICODE, pickle.BINUNICODE
    else:
        data, short, long = value, pickle.SHORT_BINBYTES, pickle.BINBYTES
    if len(data) < 256 and (protocol >= _FIRST_WITH_FRAMES or isinstance(value, bytes)):
        return short + bytes([len(data)]) + data
    return long + struct.pack("<I", len(data)) + data
