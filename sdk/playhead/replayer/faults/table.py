"""The table of all kinds of fault, with look-up by name and by the nodes that they apply to."""

from __future__ import annotations

import re

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects.fields import as_object
from playhead.envelope.node import Node
from playhead.envelope.values import Json
from playhead.replayer.faults import answers, damage, empty, errors
from playhead.replayer.faults.kind import FaultKind, FaultTarget, ModelCall

BUILT_IN = {
    errors.TIMEOUT: "timed_out read_timeout",
    errors.RATE_LIMIT: "429 rate_limited throttled too_many_requests",
    errors.SERVER_ERROR: "500 5xx internal_error internal_server_error",
    damage.CONNECTION_LOST: "disconnect lost_connection connection_reset stream_cut broken_stream",
    damage.INVALID_JSON: "malformed malformed_json malformed_response bad_json",
    answers.REFUSAL: "refuse refused content_filter",
    answers.TRUNCATED: "truncate truncation token_limit max_tokens length",
    answers.UNKNOWN_TOOL: "hallucinated_tool nonexistent_tool missing_tool no_such_tool",
    answers.INVALID_ARGUMENTS: (
        "invalid_args bad_arguments bad_args invalid_tool_arguments invalid_tool_args"
    ),
    errors.ERROR: "exception failure tool_error",
    empty.EMPTY: "empty_result empty_response no_results",
    errors.DELAY: "latency slow",
}
"""Maps each built-in kind of fault to the synonyms of its name, separated by spaces."""

registered: dict[str, FaultKind] = {}
"""The kinds that users have registered, by normalized name."""

_STUBBED = ("llm", "tool", "retrieval", "http", "process", "db")


def kinds() -> list[str]:
    return [kind.name for kind in _all()]


def applicable(node: Node) -> list[str]:
    target = target_at(node, node.input_data)
    return [kind.name for kind in _all() if applies_to(kind, target)]


def applies_to(kind: FaultKind, target: FaultTarget) -> bool:
    node = target.node
    answered = node.state in ("returned", "closed") and not node.failed
    if node.kind not in _STUBBED or not answered:
        return False
    return not (target.is_exchange and node.output_data is None) and kind.applies(target)


def target_at(node: Node, request: Json, dialect_name: str | None = None) -> FaultTarget:
    dialect = dialects.by_name(dialect_name or node.attributes.get(semconv.DIALECT, ""))
    if dialect is None or node.shape != "exchange":
        return FaultTarget(node)
    return FaultTarget(node, ModelCall(node, dialect, as_object(request)))


def find(spelling: str) -> FaultKind | None:
    """Return the kind with this name or synonym, or None. A user's kind wins over a synonym."""
    wanted = normalize(spelling)
    named = (
        kind
        for kind, synonyms in BUILT_IN.items()
        if wanted in map(normalize, (kind.name, *synonyms.split()))
    )
    return registered.get(wanted) or next(named, None)


def normalize(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).lower()


def _all() -> list[FaultKind]:
    return [*BUILT_IN, *(registered[name] for name in sorted(registered))]
