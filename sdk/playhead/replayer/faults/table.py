"""The table of all kinds of fault, with look-up by name and by the nodes that they apply to."""

from __future__ import annotations

import re

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects.fields import as_object
from playhead.envelope.node import Node
from playhead.envelope.values import Json
from playhead.replayer.faults import answers, damage, delays, empty, errors, tool_calls
from playhead.replayer.faults.kind import FaultKind, FaultTarget
from playhead.replayer.faults.model import ModelCall

BUILT_IN = (
    delays.TIMEOUT,
    errors.RATE_LIMIT,
    errors.SERVER_ERROR,
    damage.CONNECTION_LOST,
    damage.INVALID_JSON,
    answers.REFUSAL,
    answers.TRUNCATED,
    tool_calls.UNKNOWN_TOOL,
    tool_calls.INVALID_ARGUMENTS,
    errors.ERROR,
    empty.EMPTY,
    delays.DELAY,
)

registered: dict[str, FaultKind] = {}
"""The kinds that users have registered, by normalized name."""

_STUBBED = ("llm", "tool", "retrieval", "http", "process")


def kinds() -> list[str]:
    return [kind.name for kind in _all()]


def applicable(node: Node) -> list[str]:
    """Return the names of the kinds of fault that apply to a recorded node."""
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
    named = (kind for kind in BUILT_IN if wanted in map(normalize, (kind.name, *kind.synonyms)))
    return registered.get(wanted) or next(named, None)


def normalize(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).lower()


def _all() -> list[FaultKind]:
    return [*BUILT_IN, *(registered[name] for name in sorted(registered))]
