"""Collects and parses request bodies, so that replay ignores key order and multipart boundaries."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl

import msgspec.json

from playhead.boundary.http import Headers, header
from playhead.boundary.scope import current, inside
from playhead.envelope import values
from playhead.envelope.node import UNFINISHED_UPLOAD
from playhead.envelope.values import Json
from playhead.recorder.capture.compression import BodyTooLargeError, decompress
from playhead.recorder.capture.request import by_name

MAX_UPLOAD_BYTES = 64 << 20
"""A request body that is not JSON, and is larger than this, is stored as its size and hash."""

_AWS_CHUNK = re.compile(rb"([0-9a-fA-F]{1,12})(?:;[^\r]*)?\r\n")
_BOUNDARY = re.compile(r'boundary=(?:"([^"]+)"|([^;\s]+))', re.I)
_PARAMETER = re.compile(r'\b(name|filename)="([^"]*)"')


class Upload:
    """Collects a streamed request body as the client sends it."""

    def __init__(self, headers: Headers) -> None:
        self._headers = headers
        self.restart()

    def restart(self) -> None:
        self._chunks: list[bytes] = []
        self.size, self._hash, self._held = 0, sha256(), b""
        self._boundary = _boundary(self._headers)
        self._finished = False

    def add(self, chunk: Any) -> None:
        data = chunk.encode() if isinstance(chunk, str) else bytes(memoryview(chunk))
        self.size += len(data)
        self._chunks.append(data)
        if self.size > MAX_UPLOAD_BYTES:
            for earlier in self._chunks:
                self._digest(earlier)
            self._chunks.clear()

    def finish(self) -> None:
        self._finished = True

    def whole(self) -> bytes | None:
        """Return the body, or None if it is unfinished or too large to keep."""
        return b"".join(self._chunks) if self._finished and self.size <= MAX_UPLOAD_BYTES else None

    def content(self) -> Json:
        # A client that knows the length may stop reading before the source signals its end.
        if not (self._finished or header(self._headers, "content-length") == str(self.size)):
            return UNFINISHED_UPLOAD
        if self.size <= MAX_UPLOAD_BYTES:
            return parse(self._headers, b"".join(self._chunks))
        whole = self._hash.copy()
        whole.update(self._held)
        return {"size": self.size, "sha256": whole.hexdigest()}

    def _digest(self, data: bytes) -> None:
        """Hash the data without multipart boundaries, which may be split across chunks."""
        *parts, last = (self._held + data).split(self._boundary) if self._boundary else [data]
        keep = max(len(last) - len(self._boundary), 0)
        self._hash.update(b"".join(parts) + last[:keep])
        self._held = last[keep:]


class Tee:
    """Copies a streamed request body into an `Upload` while the client sends it."""

    def __init__(self, upload: Upload) -> None:
        self.upload, self._scope = upload, current.get()

    def as_caller(self) -> inside:
        """Return a context with the sender's scope, as a body's generator may call a tool."""
        return inside(self._scope)

    def through(self, source: Iterable[Any]) -> Iterator[Any]:
        self.upload.restart()
        chunks = iter(source)
        while True:
            try:
                with self.as_caller():
                    chunk = next(chunks)
            except StopIteration:
                return self.upload.finish()
            self.add(chunk)
            yield chunk

    async def through_async(self, source: AsyncIterable[Any]) -> AsyncIterator[Any]:
        self.upload.restart()
        chunks = aiter(source)
        while True:
            try:
                with self.as_caller():
                    chunk = await anext(chunks)
            except StopAsyncIteration:
                self.upload.finish()
                return
            self.add(chunk)
            yield chunk

    def add(self, chunk: Any) -> None:
        try:
            self.upload.add(chunk)
        except (TypeError, ValueError):
            pass  # Leave it to the client to skip or reject such a chunk.


def as_json(headers: Headers, body: bytes) -> Any:
    """Return the parsed body if it is a JSON object or array, else None."""
    try:
        text = _decoded(headers, body)
        if not text[:64].lstrip().startswith((b"{", b"[")):
            return None
        try:
            return msgspec.json.decode(text)
        except (ValueError, msgspec.DecodeError):  # Clients also send NaN and lone surrogates.
            return json.loads(text)
    except (ValueError, RecursionError):
        return None


def parse(headers: Headers, body: bytes) -> Json:
    """Return a body in the form that is recorded: JSON, form fields, parts, text or bytes."""
    if not body:
        return None
    if (parsed := as_json(headers, body)) is not None:
        return values.from_json(parsed)
    if len(body) > MAX_UPLOAD_BYTES:
        (upload := Upload(headers)).add(body)
        upload.finish()
        return upload.content()
    body = _decoded(headers, body)
    content_type = header(headers, "content-type").lower()
    if content_type.startswith("application/x-www-form-urlencoded") and (form := _form(body)):
        return values.encode(form)
    if (boundary := _boundary(headers)) and (parts := _parts(body, boundary)):
        return values.encode(parts)
    return values.encode(_text_or_bytes(body))


def _decoded(headers: Headers, body: bytes) -> bytes:
    if not (encoding := header(headers, "content-encoding")):
        return body
    if encoding.endswith("aws-chunked"):
        encoding, body = encoding.removesuffix("aws-chunked"), _without_aws_chunks(body)
    try:
        pieces = decompress(encoding, [body], whole=True)
    except BodyTooLargeError:
        return body
    return body if pieces is None else pieces[0]


def _without_aws_chunks(body: bytes) -> bytes:
    """Return the content of an S3 upload, without its chunk sizes, signatures and checksum."""
    pieces: list[bytes] = []
    place = 0
    while found := _AWS_CHUNK.match(body, place):
        if not (size := int(found[1], 16)):
            return b"".join(pieces)
        pieces.append(body[found.end() : found.end() + size])
        place = found.end() + size + 2
    return body


def _form(body: bytes) -> dict[str, Any] | None:
    try:
        text = body.decode()
        fields = parse_qsl(text, keep_blank_values=True, strict_parsing=True, errors="strict")
        return by_name(fields)
    except ValueError:
        return None


def _boundary(headers: Headers) -> bytes:
    content_type = header(headers, "content-type")
    found = content_type.lower().startswith("multipart/") and _BOUNDARY.search(content_type)
    return (found[1] or found[2]).encode(errors="replace") if found else b""


def _parts(body: bytes, boundary: bytes) -> dict[str, Any] | None:
    _, *sections = (b"\r\n" + body).split(b"\r\n--" + boundary)
    if not sections or not sections.pop().startswith(b"--"):
        return None
    fields = []
    for section in sections:
        head, _, content = section.partition(b"\r\n\r\n")
        lines = [line.partition(":") for line in head.decode(errors="replace").split("\r\n")]
        part_headers = [(name.strip(), value.strip()) for name, _, value in lines]
        named = dict(_PARAMETER.findall(header(part_headers, "content-disposition")))
        value: Any = _text_or_bytes(content)
        if "filename" in named:
            content_type = header(part_headers, "content-type")
            value = {"filename": named["filename"], "content_type": content_type, "content": value}
        fields.append((named.get("name", ""), value))
    return by_name(fields)


def _text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
