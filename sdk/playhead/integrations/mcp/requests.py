"""Says which kind of node a request is, and what of it counts as input."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.scope import Call

# These say who is asking, and in which trace. They change with no change to the program.
_STAMPS = ("traceparent", "tracestate", "baggage", "progressToken")
_PROTOCOL_STAMP = "io.modelcontextprotocol/"
_GREETINGS = ("initialize", "server/discover")


def describe(method: str, params: Mapping[str, Any] | None) -> Call:
    given = {} if method in _GREETINGS else dict(params or {})
    meta = {
        key: value
        for key, value in (given.pop("_meta", None) or {}).items()
        if key not in _STAMPS and not key.startswith(_PROTOCOL_STAMP)
    }
    rest = {"_meta": meta} if meta else {}
    if method == "tools/call":
        name, arguments = given.pop("name", ""), given.pop("arguments", None) or {}
        others = {f"_{key}": value for key, value in given.items()}
        return Call("tool", str(name), {**arguments, **others, **rest})
    if method == "resources/read":
        source = {semconv.GEN_AI_DATA_SOURCE_ID: str(given.get("uri"))}
        return Call("retrieval", f"mcp.{method}", given | rest, attributes=source)
    return Call("state", f"mcp.{method}", given | rest)
