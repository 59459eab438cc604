"""Reads and writes the frames of AWS's binary event stream (`application/vnd.amazon.eventstream`).

A frame holds its total length, the length of its headers, a CRC-32 of those two (together the
prelude), the headers, the payload, and a CRC-32 of all that. Numbers are four bytes, big-endian.
"""

import struct
from binascii import crc32
from typing import NamedTuple

_PRELUDE = struct.Struct(">III")
_CRC_SIZE = 4


class Frame(NamedTuple):
    headers: bytes
    payload: bytes


def read_frames(data: bytes, *, skip_damaged: bool = False) -> tuple[list[Frame], bytes]:
    """Return the intact frames at the start of `data`, and the bytes that follow them.

    Reading stops at the first frame that is cut short or damaged. With `skip_damaged`, a damaged
    frame is dropped and reading goes on, provided that its length can still be trusted.
    """
    frames = []
    start = 0
    while len(data) - start >= _PRELUDE.size:
        size, headers_size, prelude_crc = _PRELUDE.unpack_from(data, start)
        headers_start = start + _PRELUDE.size
        payload_start, end = headers_start + headers_size, start + size
        payload_end = end - _CRC_SIZE
        if (
            prelude_crc != crc32(data[start : headers_start - _CRC_SIZE])
            or payload_end < headers_start
            or end > len(data)
        ):
            break
        if payload_start <= payload_end and data[payload_end:end] == _crc(data[start:payload_end]):
            frames.append(Frame(data[headers_start:payload_start], data[payload_start:payload_end]))
        elif not skip_damaged:
            break
        start = end
    return frames, data[start:]


def write_frame(frame: Frame) -> bytes:
    size = _PRELUDE.size + len(frame.headers) + len(frame.payload) + _CRC_SIZE
    lengths = struct.pack(">II", size, len(frame.headers))
    message = lengths + _crc(lengths) + frame.headers + frame.payload
    return message + _crc(message)


def _crc(data: bytes) -> bytes:
    return crc32(data).to_bytes(_CRC_SIZE, "big")
