"""Reads a request's body, with a size limit both before and after decompression."""

import re
import zlib
from collections.abc import Iterator, Mapping
from io import BufferedIOBase

from playhead_exporter.http_server.messages import RequestRefusedError

MAX_BODY = 64 << 20

_PIECE = 256 << 10
_MAX_LINE = 4096
_MAX_TRAILERS = 100
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})[ \t]*(?:;[^\r\n]*)?\r\n")
_WBITS = {"gzip": 31, "x-gzip": 31, "deflate": 15, "zlib": 15}


def has_body(headers: Mapping[str, str]) -> bool:
    return "transfer-encoding" in headers or headers.get("content-length", "0") != "0"


def read_body(stream: BufferedIOBase, headers: Mapping[str, str], limit: int) -> bytes:
    """Return the decompressed body, of at most `limit` bytes. Raises RequestRefusedError."""
    coding = headers.get("content-encoding", "").lower() or "identity"
    if coding != "identity" and coding not in _WBITS:
        raise RequestRefusedError(
            415,
            f"The content encoding {coding[:40]!r} is not supported. Send gzip, or none.",
            {"Accept-Encoding": "gzip, deflate"},
        )
    # Data that does not compress grows a little.
    max_bytes = limit if coding == "identity" else limit + limit // 100 + 1024
    pieces = _bounded(_raw_pieces(stream, headers, max_bytes, limit), max_bytes, limit)
    if coding != "identity":
        pieces = _bounded(_inflated(pieces, coding), limit, limit)
    try:
        return b"".join(pieces)
    except TimeoutError:
        raise RequestRefusedError(
            408, "The rest of the body did not come. Send the request again."
        ) from None


def _too_large(limit: int) -> RequestRefusedError:
    return RequestRefusedError(
        413, f"The body, decompressed, is over the limit of {limit} bytes. Send less."
    )


def _bounded(pieces: Iterator[bytes], max_bytes: int, limit: int) -> Iterator[bytes]:
    """Yield the pieces. Past `max_bytes` in total, raise a 413 whose message quotes `limit`."""
    for piece in pieces:
        max_bytes -= len(piece)
        if max_bytes < 0:
            raise _too_large(limit)
        yield piece


def _raw_pieces(
    stream: BufferedIOBase, headers: Mapping[str, str], max_bytes: int, limit: int
) -> Iterator[bytes]:
    framing, length = headers.get("transfer-encoding"), headers.get("content-length", "")
    if framing:
        if framing.lower() != "chunked" or length:
            raise RequestRefusedError(
                400, "Send either Content-Length, or Transfer-Encoding: chunked."
            )
        return _chunks(stream)
    if not re.fullmatch("[0-9]{0,18}", length):
        raise RequestRefusedError(
            400, "Content-Length is not one whole number. Send the body's size in bytes."
        )
    if int(length or 0) > max_bytes:
        raise _too_large(limit)
    return _read_exactly(stream, int(length or 0))


def _read_exactly(stream: BufferedIOBase, size: int) -> Iterator[bytes]:
    while size:
        if not (piece := stream.read(min(size, _PIECE))):
            raise RequestRefusedError(
                400, "The body ended before its stated length. Send it again."
            )
        size -= len(piece)
        yield piece


def _chunks(stream: BufferedIOBase) -> Iterator[bytes]:
    while match := _CHUNK_SIZE.fullmatch(stream.readline(_MAX_LINE)):
        if not (size := int(match[1], 16)):
            if any(stream.readline(_MAX_LINE) == b"\r\n" for _ in range(_MAX_TRAILERS)):
                return
            break
        yield from _read_exactly(stream, size)
        if stream.read(2) != b"\r\n":
            break
    raise RequestRefusedError(400, "The chunked body is malformed or cut off. Send it again.")


def _inflated(pieces: Iterator[bytes], coding: str) -> Iterator[bytes]:
    inflater = None
    try:
        for piece in pieces:
            while piece:
                if inflater is None or inflater.eof:  # gzip allows several members.
                    inflater = zlib.decompressobj(_WBITS[coding])
                yield inflater.decompress(piece, _PIECE)
                piece = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        if inflater and not inflater.eof:
            yield inflater.flush()
    except zlib.error as error:
        raise RequestRefusedError(
            400, f"The body is not {coding}, as Content-Encoding says."
        ) from error
    if inflater and not inflater.eof:
        raise RequestRefusedError(400, f"The {coding} body is cut off. Send it again.")
