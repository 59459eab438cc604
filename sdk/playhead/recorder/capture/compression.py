"""Decompresses an HTTP body chunk by chunk, by its `Content-Encoding`, and compresses it again."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from playhead_exporter.zstd_compat import zstd

MAX_BYTES = 128 << 20
"""The size of the largest HTTP body, or of a child program's streams, that is recorded."""


class BodyTooLargeError(Exception):
    def __init__(self) -> None:
        super().__init__(f"a stream is larger than {MAX_BYTES >> 20} MiB")


def decompress(encoding: str, chunks: Sequence[bytes], *, whole: bool) -> list[bytes] | None:
    """Return one decoded piece for each chunk, or None for an unknown encoding or damaged data.

    With `whole`, data that ends early counts as damaged.
    """
    pieces = list(chunks)
    for name in reversed([part.strip().lower() for part in encoding.split(",")]):
        if name in ("", "identity") or not any(pieces):
            continue
        for decoder in _DECODERS.get(name, ()):
            try:
                pieces = decoder(pieces, whole)
                break
            except BodyTooLargeError:
                raise
            except Exception:
                continue
        else:
            return None
    return pieces


def compress(encoding: str, body: bytes) -> bytes:
    """Compress a body again. The encoding must be one that `decompress` has accepted."""
    for name in (part.strip().lower() for part in encoding.split(",")):
        if name in ("gzip", "x-gzip", "deflate"):
            body = zlib.compress(body, wbits=zlib.MAX_WBITS | (0 if name == "deflate" else 16))
        elif name in ("zstd", "br"):
            body = (zstd if name == "zstd" else _brotli_module()).compress(body)
    return body


def _frames(new: Callable[[], Any]) -> Callable[[list[bytes], bool], list[bytes]]:
    def decode(chunks: list[bytes], whole: bool) -> list[bytes]:
        decoder, pieces, room = new(), [], MAX_BYTES
        for chunk in chunks:
            piece = b""
            while chunk:
                if decoder.eof:
                    decoder = new()
                piece += decoder.decompress(chunk, room - len(piece) + 1)
                if len(piece) > room:
                    raise BodyTooLargeError
                chunk = decoder.unused_data if decoder.eof else b""
            room -= len(piece)
            pieces.append(piece)
        if whole and not decoder.eof:
            raise EOFError
        return pieces

    return decode


def _brotli_module() -> Any:
    # A client asks for brotli only if it has loaded one of these.
    return sys.modules.get("brotli") or sys.modules["brotlicffi"]


def _brotli(chunks: list[bytes], whole: bool) -> list[bytes]:
    decoder, pieces, room = _brotli_module().Decompressor(), [], MAX_BYTES
    for chunk in chunks:
        piece = bytearray()
        for start in range(0, len(chunk), 256):  # Older versions cannot bound their output.
            piece += decoder.process(chunk[start : start + 256])
            if len(piece) > room:
                raise BodyTooLargeError
        room -= len(piece)
        pieces.append(bytes(piece))
    if whole and not decoder.is_finished():
        raise EOFError
    return pieces


_gzip = _frames(lambda: zlib.decompressobj(zlib.MAX_WBITS | 16))

_DECODERS = {
    "gzip": (_gzip,),
    "x-gzip": (_gzip,),
    "deflate": (_frames(zlib.decompressobj), _frames(lambda: zlib.decompressobj(-zlib.MAX_WBITS))),
    "zstd": (_frames(zstd.ZstdDecompressor),),
    "br": (_brotli,),
}
