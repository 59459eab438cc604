"""Captures an HTTP response, and adjusts its headers and chunk sizes to the redacted body."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.http import HttpHead, header
from playhead.boundary.real_time import monotonic
from playhead.envelope import values
from playhead.envelope.node import State
from playhead.recorder.capture import call_context
from playhead.recorder.capture.compression import MAX_BYTES, BodyTooLargeError, compress, decompress
from playhead.recorder.capture.output import Output
from playhead_exporter.redact import Redactor

# Clients check a body against these, and would reject one that redaction has changed.
_CHECKSUMS = ("content-md5", "content-digest", "x-amz-checksum-", "x-amz-crc32", "x-goog-hash")


class CompressedChunk(bytes):
    """A body chunk that the HTTP library passed to the program without decompressing it."""


class ResponseCollector:
    """Collects an HTTP response. Its first chunk is the `HttpHead`, and the rest are bytes."""

    def __init__(self, dialect: str | None, *, is_served: bool = False) -> None:
        """`is_served` says that it is the program's own response, whose headers are output too."""
        self._is_served = is_served
        self._dialect = dialects.by_name(dialect) if dialect else None
        self._head: HttpHead | None = None
        self._chunks: list[bytes] = []
        self._size = 0
        self._began = monotonic()
        self._first_chunk_after: float | None = None

    @property
    def streaming(self) -> bool:
        return self._head is not None

    @property
    def unread(self) -> bool:
        return self._head is not None and not self._chunks

    def add(self, chunk: Any) -> None:
        if self._head is None:
            self._head = chunk
            return
        if type(chunk) is CompressedChunk and self._head.coding == "wire":
            self._head = replace(self._head, coding="kept")
        if self._first_chunk_after is None and chunk:
            self._first_chunk_after = monotonic() - self._began
        self._size += len(chunk)
        if self._size > MAX_BYTES:
            self._chunks.clear()
            raise BodyTooLargeError
        self._chunks.append(bytes(chunk))

    def output(self, state: State, result: object, redactor: Redactor) -> Output:
        head = self._head
        if head is None:
            return Output()
        length = header(head.headers, "content-length")
        no_body = head.status in (204, 304)
        whole = (
            state == "returned"
            or no_body
            or (head.coding != "decoded" and length == str(self._size))
        )
        headers = redactor.headers(head.headers)
        encoding = header(head.headers, "content-encoding")
        pieces, decoded = self._chunks, bool(encoding) and head.coding == "decoded"
        if encoding and not decoded:
            plain = decompress(encoding, pieces, whole=state == "returned")
            if plain is not None:
                pieces, decoded = plain, True
        body = b"".join(pieces)
        clean, text = redact_body(body, redactor)
        changed, readable = clean != body, clean
        sizes = [len(piece) for piece in pieces]
        if len(clean) != len(body):
            sizes = resize_chunks(sizes, body, clean)
        if decoded and head.coding == "kept" and self._size:
            # The caller undoes the encoding itself, so it has to find it there.
            clean = compress(encoding, clean) if changed else b"".join(self._chunks)
            sizes, decoded, text = _cut(self._chunks, len(clean)), False, None
        if (decoded and self._size) or changed:
            headers = headers_for_body(headers, len(clean) if whole else None, decoded)

        stored = {"version": head.version, "reason": redactor.text(head.reason), "headers": headers}
        attributes: dict[str, Any] = {
            semconv.HTTP_RESPONSE_STATUS_CODE: head.status,
            semconv.HTTP_RESPONSE_HEAD: values.dumps(stored),
        }
        if self._dialect is not None:
            content_type = header(head.headers, "content-type")
            reply = dialects.read_reply(self._dialect, head.status, content_type, readable)
            attributes.update(reply.attributes)
            whole = whole or reply.complete
            if reply.streamed and reply.messages:
                attributes[semconv.GEN_AI_OUTPUT_MESSAGES] = values.dumps(reply.messages)
            if reply.streamed and self._first_chunk_after is not None:
                attributes[semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK] = self._first_chunk_after
        if head.status >= 400 and (name := header(head.headers, "x-amzn-errortype")):
            # AWS may put a namespace before the name, and a URL after it.
            attributes[semconv.ERROR_TYPE] = redactor.text(name.split(":")[0].rpartition("#")[2])
        content: dict[str, Any] = (
            {"body": text} if text is not None else {"base64": base64.b64encode(clean).decode()}
        )
        if self._is_served:
            content["headers"] = call_context.of_response(headers)
        return Output({"status": head.status, **content}, {"sizes": sizes}, not whole, attributes)


def redact_body(body: bytes, redactor: Redactor) -> tuple[bytes, str | None]:
    """Return the redacted body as bytes, and also as text, or None for that if it is binary."""
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return redactor.binary(body), None
    if "\0" in text:
        return redactor.binary(body), None
    clean = redactor.body(text)
    return body if clean is text else clean.encode(), clean


def resize_chunks(sizes: list[int], old: bytes, new: bytes) -> list[int]:
    """Turn the chunk `sizes` of `old` into sizes that split `new` after the same lines."""
    line_ends = [0, *accumulate(len(line) + 1 for line in new.split(b"\n")[:-1])]
    ends, lines = [0], 0
    for start, stop in pairwise([0, *accumulate(sizes[:-1])]):
        lines += old.count(b"\n", start, stop)
        ends.append(line_ends[min(lines, len(line_ends) - 1)])
    return [stop - start for start, stop in pairwise([*ends, len(new)])]


def _cut(chunks: list[bytes], length: int) -> list[int]:
    """Return the sizes of the chunks, adjusted to add up to `length`."""
    ends = [min(end, length) for end in accumulate(map(len, chunks[:-1]))]
    return [stop - start for start, stop in pairwise([0, *ends, length])]


def headers_for_body(
    headers: Iterable[tuple[str, str]], length: int | None, decoded: bool
) -> list[Any]:
    """Return the headers with the stored body's length and encoding, and without checksums."""
    kept = []
    for name, value in headers:
        if name.lower() == "content-length":
            if length is not None:
                kept.append((name, str(length)))
        elif name.lower() == "content-encoding":
            if not decoded:
                kept.append((name, value))
        elif not name.lower().startswith(_CHECKSUMS):
            kept.append((name, value))
    return kept
