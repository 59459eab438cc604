"""Encodes a node as a journal record, which is far cheaper to write than its span.

The names of `Node`'s fields are part of that format, as `docs/reference/format.md` says.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

import msgspec.msgpack

from playhead.envelope.node import Node, replace_fields
from playhead.envelope.values import Json
from playhead.recorder.constants import VERSION
from playhead.recorder.spans.codec import to_span
from playhead_exporter.log.journal.layout import JournalRecord, RecordKind
from playhead_exporter.otlp.protobuf import encode_data

_Body = tuple[str, dict[str, Any], bool, Node]


def to_record(
    run_id: str, node: Node, resource: dict[str, Any], *, repeats_input: bool
) -> JournalRecord:
    """Encode a node. With `repeats_input`, leave out the input, which an earlier record has."""
    fields = {**vars(node), "input_data": None} if repeats_input else vars(node)
    try:
        body = msgspec.msgpack.encode((VERSION, resource, repeats_input, fields))
    except (ValueError, TypeError, OverflowError):  # A lone surrogate, or a very large integer.
        span = encode_data(to_span(run_id, node, resource))
        return JournalRecord(RecordKind.SPAN, bytes.fromhex(run_id), span)
    return JournalRecord(RecordKind.NODE, bytes.fromhex(run_id), body)


class RecordReader:
    """Turns `NODE` records into spans. Give it each journal's records in order."""

    def __init__(self) -> None:
        self._inputs: dict[str, Json] = {}

    def span_in(self, run_id: bytes, body: bytes) -> bytes:
        """Return the encoded span of a record. Raises `ValueError` if the record holds no node."""
        try:
            version, resource, repeats_input, node = _decoder().decode(body)
            if repeats_input:
                node = replace_fields(node, input_data=self._inputs[node.id])
            self._inputs[node.id] = node.input_data
            span = to_span(run_id.hex(), node, resource)
            return encode_data(replace(span, scope_version=version))
        except Exception as error:  # Anyone may have written it.
            raise ValueError("it is no node") from error


@cache
def _decoder() -> msgspec.msgpack.Decoder[_Body]:
    return msgspec.msgpack.Decoder(_Body)
