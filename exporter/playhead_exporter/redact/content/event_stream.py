"""The framing of application/vnd.amazon.eventstream.

A frame is: total length, headers' length, CRC-32 of those two, headers, payload, and CRC-32 of
all that comes before. Each number is four bytes, big-endian.
"""

import struct
from binascii import crc32
from typing import NamedTuple

_PRELUDE = struct.Struct(">III")
_CRC_SIZE = 4


class Frame(NamedTuple):
    headers: bytes
    payload: bytes


def read_frames(data: bytes) -> tuple[list[Frame], bytes]:
    """The whole, intact frames at the start of `data`, and whatever follows them."""
    frames = []
    start = 0
    while len(data) - start >= _PRELUDE.size:
        size, headers_size, prelude_crc = _PRELUDE.unpack_from(data, start)
        headers_start = start + _PRELUDE.size
        payload_start, end = headers_start + headers_size, start + size
        payload_end = end - _CRC_SIZE
        if (
            prelude_crc != crc32(data[start : headers_start - _CRC_SIZE])
            or not payload_start <= payload_end < end <= len(data)
            or data[payload_end:end] != _crc(data[start:payload_end])
        ):
            break
        frames.append(Frame(data[headers_start:payload_start], data[payload_start:payload_end]))
        start = end
    return frames, data[start:]


def write_frame(frame: Frame) -> bytes:
    size = _PRELUDE.size + len(frame.headers) + len(frame.payload) + _CRC_SIZE
    lengths = struct.pack(">II", size, len(frame.headers))
    message = lengths + _crc(lengths) + frame.headers + frame.payload
    return message + _crc(message)


def _crc(data: bytes) -> bytes:
    return crc32(data).to_bytes(_CRC_SIZE, "big")
