"""Every kind of fault, and which of them fit a node."""

from __future__ import annotations

import re

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects.fields import as_object
from playhead.envelope.node import Node
from playhead.envelope.values import Json
from playhead.replayer.faults import answers, damage, delays, empty, errors, tool_calls
from playhead.replayer.faults.kind import Kind, Target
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

registered: dict[str, Kind] = {}
"""The user's own, by their folded names."""

_STUBBED = ("llm", "tool", "retrieval", "http", "process")


def kinds() -> list[str]:
    return [kind.name for kind in _all()]


def applicable(node: Node) -> list[str]:
    """The names of the kinds that make sense at a recorded node."""
    target = target_at(node, node.input_data)
    return [kind.name for kind in _all() if fits(kind, target)]


def fits(kind: Kind, target: Target) -> bool:
    node = target.node
    answered = node.state in ("returned", "closed") and not node.failed
    if node.kind not in _STUBBED or not answered:
        return False
    return not (target.is_exchange and node.output_data is None) and kind.applies(target)


def target_at(node: Node, request: Json, dialect_name: str | None = None) -> Target:
    dialect = dialects.by_name(dialect_name or node.attributes.get(semconv.DIALECT, ""))
    if dialect is None or node.shape != "exchange":
        return Target(node)
    return Target(node, ModelCall(node, dialect, as_object(request)))


def find(spelling: str) -> Kind | None:
    """A user's own name outranks a built-in synonym."""
    wanted = folded(spelling)
    named = (kind for kind in BUILT_IN if wanted in map(folded, (kind.name, *kind.synonyms)))
    return registered.get(wanted) or next(named, None)


def folded(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).lower()


def _all() -> list[Kind]:
    return [*BUILT_IN, *(registered[name] for name in sorted(registered))]
