"""Decides from a run's entries whether it is finished, as it must be to export without the key."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import playhead_semconv as semconv
from playhead_exporter.log.format import index
from playhead_exporter.log.format.entries import Entry, EntryKind


@dataclass
class RunEnding:
    """Tracks which nodes of one run have ended. Spans must be ones that `read_facts` accepts."""

    has_root: bool = False
    counted: int | None = None
    """The node count that the ended root span states. None for a foreign run, which has none."""
    _seen: set[bytes] = field(default_factory=set)
    _settled: set[bytes] = field(default_factory=set)

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "RunEnding":
        ending = cls()
        for entry in entries:
            ending.add(entry)
        return ending

    def add(self, entry: Entry) -> None:
        if entry.leaf.kind != EntryKind.SPAN:
            return
        span = index.read_facts(entry.body)
        self._seen.add(span.span_id)
        if not span.is_open or attribute(entry.body, semconv.NODE_LATE).bool_value:
            self._settled.add(span.span_id)
        if span.ends_run:
            self.has_root, self.counted = True, span.node_count

    @property
    def unfinished_reason(self) -> str | None:
        """Why the run is not finished, or None if it is."""
        if not self.has_root:
            return "its root has not ended"
        if len(self._seen) < (self.counted or 0):
            return f"it has {len(self._seen)} of the {self.counted} nodes that its root counts"
        if self._seen != self._settled:
            return "one of its nodes has not ended"
        return None


def attribute(body: bytes, key: str) -> AnyValue:
    """Return an attribute of the span in an entry's body, or an empty value if it is absent."""
    if key.encode() not in body:  # That is far cheaper than parsing.
        return AnyValue()
    span = TracesData.FromString(body).resource_spans[0].scope_spans[0].spans[0]
    return next((pair.value for pair in span.attributes if pair.key == key), AnyValue())
