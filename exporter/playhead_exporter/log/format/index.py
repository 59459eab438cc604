"""Computes a run's row in the log's index from its entries.

The writer and `verify` share these functions, so `verify` detects an index that was edited.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

import playhead_semconv as semconv
from playhead_exporter.log.format import terms
from playhead_exporter.log.format.entries import Entry, EntryKind
from playhead_exporter.log.types import RunSummary, choose_run_id, is_run_id

_MAX_INTEGER = 2**63 - 1
_ERROR = Status.STATUS_CODE_ERROR
_INDEXED = frozenset(
    {semconv.NODE_NAME, semconv.NODE_PARENT, semconv.NODE_STATE}
    | {semconv.RUN_ID, semconv.RUN_STATUS, semconv.RUN_DIGEST, semconv.RUN_NODE_COUNT}
    | {semconv.RUN_GAP, semconv.RUN_TAGS, semconv.RUN_LINK, semconv.RUN_STARTED_BY}
    | {semconv.RUN_ROOT, semconv.RUN_SENDER, semconv.RUN_STARTUP, semconv.RUN_PSEUDONYM_KEY_ID}
)
STARTUP = 2
"""The value of the column `linked` for the run of a process's start-up."""


class SpanFacts(NamedTuple):
    """What the index of runs needs from one span. `texts` has the indexed string attributes."""

    run_id: bytes
    span_id: bytes
    name: str
    is_root: bool
    is_open: bool
    status: str
    start_ns: int
    end_ns: int
    texts: dict[str, str]
    node_count: int | None
    startups: tuple[str, ...]

    @property
    def ends_run(self) -> bool:
        return self.is_root and not self.is_open


class EncodedSpan(NamedTuple):
    """A span's OTLP bytes with the fields parsed from them, so that it need not be parsed again."""

    body: bytes
    facts: SpanFacts


class RunRow(NamedTuple):
    """The columns of the `runs` table that are computed from the entries."""

    entries: int = 0
    nodes: int = 0
    name: str = ""
    status: str = "incomplete"
    started_ns: int = _MAX_INTEGER
    ended_ns: int | None = None
    tags: str | None = None
    linked: int = 0
    has_gap: int = 0
    root_status: str | None = None
    root_digest: str | None = None
    root_nodes: int | None = None


def read_facts(body: bytes) -> SpanFacts:
    """Parse an entry's body. Raises ValueError unless it is exactly one span."""
    try:
        # Protobuf's containers have no iterator of their own, and a slice is far quicker.
        (by_resource,) = TracesData.FromString(body).resource_spans[:2]
        (by_scope,) = by_resource.scope_spans[:2]
        (span,) = by_scope.spans[:2]
    except (DecodeError, ValueError) as error:
        raise ValueError("its body is not one span in OTLP protobuf") from error
    pairs = span.attributes[:]
    return _facts(span, {key: pair.value for pair in pairs if (key := pair.key) in _INDEXED})


def message_facts(message: TracesData, keys: Iterable[object]) -> SpanFacts:
    """A faster `read_facts` for a decoded span. `keys` are the span's attribute names, in order."""
    span = message.resource_spans[0].scope_spans[0].spans[0]
    pairs = span.attributes
    # A key that is not a plain `str`, such as an enum member, may be stored under another name.
    likely = [pairs[at] for at, key in enumerate(keys) if type(key) is not str or key in _INDEXED]
    return _facts(span, {key: pair.value for pair in likely if (key := pair.key) in _INDEXED})


def _facts(span: Span, values: dict[str, AnyValue]) -> SpanFacts:
    texts = {key: text for key, value in values.items() if (text := value.string_value)}
    run_id = choose_run_id(texts.get(semconv.RUN_ID), span.trace_id.hex())
    if not is_run_id(run_id):
        raise ValueError("its span has no trace id")
    is_node = is_run_id(texts.get(semconv.RUN_ID))
    status = texts.get(semconv.RUN_STATUS, "")
    if status not in ("ok", "error", "incomplete"):
        status = "error" if span.status.code == _ERROR else "ok"
    count, listed = values.get(semconv.RUN_NODE_COUNT), values.get(semconv.RUN_STARTUP)
    return SpanFacts(
        run_id=bytes.fromhex(run_id),
        span_id=span.span_id,
        name=texts.get(semconv.NODE_NAME) or span.name,
        is_root=semconv.NODE_PARENT not in texts if is_node else not any(span.parent_span_id),
        is_open=texts.get(semconv.NODE_STATE) == "open",
        status=status,
        start_ns=min(span.start_time_unix_nano, _MAX_INTEGER),
        end_ns=min(span.end_time_unix_nano, _MAX_INTEGER),
        texts=texts,
        node_count=None if count is None else count.int_value,
        startups=() if listed is None else tuple(x.string_value for x in listed.array_value.values),
    )


def with_span(row: RunRow, span: SpanFacts, is_new_node: bool) -> RunRow:
    """Return the run's index `row`, updated for one more span entry.

    `is_new_node` is false if the run already has an entry with this span id.
    """
    entries, nodes, name, status, started_ns, *rest = row
    started_ns = min(started_ns, span.start_ns)
    row = RunRow._make(
        (entries + 1, nodes + is_new_node, name or span.name, status, started_ns, *rest)
    )
    # An entry of the unfinished root may arrive after its final one, and must not overwrite it.
    if span.ends_run or (span.is_root and row.root_status is None):
        is_startup = span.texts.get(semconv.RUN_ROOT) == "startup"
        row = row._replace(
            name=span.name,
            tags=span.texts.get(semconv.RUN_TAGS, row.tags),
            linked=max(row.linked, STARTUP * is_startup, int(semconv.RUN_LINK in span.texts)),
        )
    if span.ends_run:
        row = row._replace(
            ended_ns=span.end_ns,
            has_gap=row.has_gap | (semconv.RUN_GAP in span.texts),
            root_status=span.status,
            root_digest=span.texts.get(semconv.RUN_DIGEST),
            root_nodes=span.node_count,
        )
    if row.root_status is None:
        return row
    lacks_nodes = row.nodes < (row.root_nodes or 0)
    return row._replace(status="incomplete" if lacks_nodes else row.root_status)


def with_gap(row: RunRow, time_ns: int) -> RunRow:
    return row._replace(entries=row.entries + 1, has_gap=1, started_ns=min(row.started_ns, time_ns))


def tag_terms(row: RunRow) -> set[terms.Term]:
    return set(terms.of_tags(_parse_tags(row.tags))) if row.tags else set()


def root_terms(span: SpanFacts) -> set[terms.Term]:
    return set(terms.of_root(span.texts, span.startups)) if span.is_root else set()


def with_entry(
    row: RunRow, entry: Entry, span_ids: set[bytes], found: set[terms.Term] | None = None
) -> RunRow:
    """Return `row` updated for an entry. Raises ValueError.

    The entry's span id is added to `span_ids`, and its `root_terms` to `found`.
    """
    if entry.leaf.kind == EntryKind.GAP:
        return with_gap(row, entry.leaf.time_ns)
    if entry.leaf.kind != EntryKind.SPAN:
        raise ValueError("it is neither a span nor a gap")
    span = read_facts(entry.body)
    if span.run_id != entry.leaf.run_id:
        raise ValueError("its span belongs to another run than its leaf")
    is_new_node = span.span_id not in span_ids
    span_ids.add(span.span_id)
    if found is not None:
        found |= root_terms(span)
    return with_span(row, span, is_new_node)


def summarise(run_id: bytes, row: RunRow) -> RunSummary:
    return RunSummary(
        id=run_id.hex(),
        name=row.name,
        status=row.status,
        digest=None if row.has_gap or row.status == "incomplete" else row.root_digest,
        started_ns=row.started_ns,
        ended_ns=row.ended_ns,
        node_count=row.nodes,
        tags=_parse_tags(row.tags),
        is_startup=row.linked == STARTUP,
    )


def _parse_tags(text: str | None) -> dict[str, Any]:
    try:
        tags = json.loads(text or "{}")
    except (ValueError, RecursionError):
        return {}
    return tags if isinstance(tags, dict) else {}
