"""The Collector's protobuf files: each message follows its length, in four big-endian bytes."""

import warnings
from collections.abc import Iterator
from itertools import count
from typing import BinaryIO

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from playhead_exporter.log.records import MAX_BODY
from playhead_exporter.otlp.protobuf import encode_data, from_message
from playhead_exporter.otlp.spans import SpanData

_RESOURCE_SPANS_TAG = b"\x0a"


def recognises(head: bytes) -> bool:
    size = int.from_bytes(head[:4])
    if head[4:5] != _RESOURCE_SPANS_TAG or not 0 < size <= MAX_BODY:
        return False
    # JSON may start with four blank lines, which would pass for a length and a tag.
    return bool(head[:4].strip())


def write(span: SpanData) -> bytes:
    message = encode_data(span)
    return len(message).to_bytes(4) + message


def read(file: BinaryIO, name: str) -> Iterator[SpanData]:
    for number in count(1):
        length = file.read(4)
        if not length:
            return
        size = int.from_bytes(length)
        if size > MAX_BODY:
            raise ValueError(f"message {number} is larger than {MAX_BODY >> 20} MiB")
        data = file.read(size)
        if len(length) < 4 or len(data) < size:
            if number == 1:
                raise ValueError("its first message is cut off")
            warnings.warn(f"{name}: message {number} is cut off and was skipped.", stacklevel=3)
            return
        try:
            message = TracesData.FromString(data)
        except DecodeError as error:
            raise ValueError(f"message {number} is not OTLP, or is nested too deeply") from error
        yield from from_message(message)
