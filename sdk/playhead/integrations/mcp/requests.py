"""Describes an MCP request as a `Call`: its kind of node, and which parameters are its input."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import playhead_semconv as semconv
from playhead.integrations import Call

# These identify the caller and its trace, and vary between runs of the same program.
_TRACE_KEYS = ("traceparent", "tracestate", "baggage", "progressToken")
_PROTOCOL_PREFIX = "io.modelcontextprotocol/"
_HANDSHAKES = ("initialize", "server/discover")


def describe(method: str, params: Mapping[str, Any] | None) -> Call:
    given = {} if method in _HANDSHAKES else dict(params or {})
    meta = {
        key: value
        for key, value in (given.pop("_meta", None) or {}).items()
        if key not in _TRACE_KEYS and not key.startswith(_PROTOCOL_PREFIX)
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
