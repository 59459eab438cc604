"""Prepares a node's span for a backend or a span file, with its content or without."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Literal

import playhead_semconv as semconv
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.recorder.spans import db_attributes, genai_content
from playhead.recorder.spans.codec import PAYLOAD_NAMES, to_span
from playhead_exporter.client.integrity import with_checksums
from playhead_exporter.otlp import SpanData

Withheld = Literal["setting", "size"]

# An attribute that is not listed counts as content, so a new one is never exported by mistake.
_METADATA_FAMILIES = ("playhead.node.", "gen_ai.request.", "gen_ai.response.", "gen_ai.usage.")
_METADATA = frozenset(
    {
        *(semconv.RUN_ID, semconv.RUN_STATUS, semconv.RUN_DIGEST, semconv.RUN_NODE_COUNT),
        *(semconv.RUN_GAP, semconv.RUN_ROOT, semconv.RUN_TAGS, semconv.RUN_LINK),
        *(semconv.RUN_RESUMES, semconv.RUN_ENTRY_POINT, semconv.RUN_ENTRY_FILE),
        *(semconv.RUN_BUILD_ID, semconv.RUN_VERSIONS, semconv.RUN_REDACTION),
        *(semconv.RUN_APPLICATION, semconv.RUN_INTEGRATIONS, semconv.RUN_MISFITS),
        *(semconv.RUN_STARTUP, semconv.RUN_PROTOCOL, semconv.NODE_SETUP, semconv.NODE_INHERITED),
        *(semconv.RUN_FORMAT, semconv.RUN_HAS_CHILDREN, semconv.RUN_STARTED_BY),
        *(semconv.RUN_DERIVED_FROM, semconv.RUN_SENDER),
        *(semconv.DIALECT, semconv.RETRIEVAL_VERSION, semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT),
        *(semconv.GEN_AI_OPERATION_NAME, semconv.GEN_AI_PROVIDER_NAME, semconv.GEN_AI_AGENT_NAME),
        *(semconv.GEN_AI_CONVERSATION_ID, semconv.GEN_AI_TOOL_NAME, semconv.GEN_AI_DATA_SOURCE_ID),
        *(semconv.ERROR_TYPE, semconv.HTTP_REQUEST_METHOD, semconv.HTTP_RESPONSE_STATUS_CODE),
        *(semconv.SERVER_ADDRESS, semconv.SERVER_PORT, semconv.URL_FULL, semconv.DB_SYSTEM_NAME),
    }
)
_QUERY = re.compile(r"[?#].*", re.DOTALL)


def with_content(run_id: str, node: Node, *, derived: bool = True) -> SpanData:
    """Return a node's full span, with checksums. `derived` adds the conventions' own content."""
    if (reason := node.attributes.get(semconv.CONTENT_WITHHELD)) is not None:
        return without_content(run_id, node, reason)
    span = _with_error_type(to_span(run_id, node), node)
    names = *PAYLOAD_NAMES, *sorted(genai_content.NAMES)
    payloads = [name for name in names if name in span.attributes]
    if derived:
        added = genai_content.content_attributes(node) | db_attributes.derive(node)
        span = replace(span, attributes={**added, **span.attributes})
    return with_checksums(span, payloads)


def without_content(run_id: str, node: Node, reason: Withheld) -> SpanData:
    """Return a span with only the node's metadata, and the `reason` that content is missing."""
    span = to_span(run_id, bare := stripped(node))
    attributes = {key: value for key, value in span.attributes.items() if _is_metadata(key)}
    attributes |= db_attributes.derive(bare) | {semconv.CONTENT_WITHHELD: reason}
    return _with_error_type(replace(span, attributes=attributes), node)


def stripped(node: Node) -> Node:
    """Return a node without content. A check keeps its outcome, and a note its site and time."""
    attributes = {key: value for key, value in node.attributes.items() if _is_metadata(key)}
    if automatic := node.attributes.get(semconv.RUN_AUTOMATIC_TAGS):
        # They were taken from content, and the application never chose to publish them.
        tags = values.loads(attributes.pop(semconv.RUN_TAGS, "{}"))
        if given := {name: tags[name] for name in tags if name not in automatic}:
            attributes[semconv.RUN_TAGS] = values.dumps(given)
    for key in (semconv.URL_FULL, semconv.GEN_AI_DATA_SOURCE_ID):
        if "://" in (url := str(attributes.get(key))):
            attributes[key] = _QUERY.sub("", url)
    return replace(
        node,
        input_data=None,
        output_data=None,
        error_data=node.error_data and {"type": node.error_data.get("type")},
        stream={},
        start=None,
        chunk_marks=(),
        end=None,
        moments=(),
        entropy=(),
        files=(),
        variables={},
        printed=(),
        remarks=tuple(
            each._replace(name="", data=bool(each.data) if each.kind == "check" else None)
            for each in node.remarks
        ),
        attributes=attributes,
    )


def _is_metadata(key: str) -> bool:
    return key in _METADATA or key.startswith(_METADATA_FAMILIES)


def _with_error_type(span: SpanData, node: Node) -> SpanData:
    """Use a failed HTTP status as `error.type` if none is set, as the conventions ask."""
    status = span.attributes.get(semconv.HTTP_RESPONSE_STATUS_CODE, 0)
    if not node.failed or status < 400:
        return span
    return replace(span, attributes={semconv.ERROR_TYPE: str(status), **span.attributes})
