"""The table of all conventions, in order of priority."""

from __future__ import annotations

import playhead_semconv as semconv
from playhead.envelope.node import Node
from playhead.replayer.foreign.conventions import (
    langfuse,
    openinference,
    openllmetry,
    otel_genai,
    pydantic_ai,
)
from playhead.replayer.foreign.conventions.convention import Convention
from playhead.replayer.foreign.conventions.span import Span

# A span may mix conventions, so each one that recognises it reads it. The earlier one wins.
CONVENTIONS: tuple[Convention, ...] = (
    langfuse.CONVENTION,
    openinference.CONVENTION,
    pydantic_ai.CONVENTION,
    openllmetry.CONVENTION,
    otel_genai.CONVENTION,
)

SCOPE = "otel.scope.name"


def convention_of(node: Node) -> Convention:
    """Return the convention that the node's span was originally written in."""
    stated, scope = dict(node.attributes), str(node.attributes.get(SCOPE, ""))
    if semconv.GEN_AI_OPERATION_NAME in stated and not scope.startswith("openinference."):
        stated.pop(openinference.KIND, None)  # Phoenix adds it to every span.
    span = Span(node.name, scope, stated)
    return next((each for each in CONVENTIONS if each.recognises(span)), CONVENTIONS[-1])
