"""A tool behind an MCP server fails as the protocol and its client say."""

from __future__ import annotations

import sys
from typing import cast

from playhead.dialects.fields import as_object
from playhead.envelope.node import Node
from playhead.replayer.faults.kind import Injection
from playhead.replayer.faults.substitutes import returning

_MARK = "playhead/beside"


def is_tool(node: Node) -> bool:
    return _MARK in as_object(node.output_data)


def failed(node: Node, message: str) -> Injection:
    """A server catches what its tool raises, and answers with it."""
    result = {key: item for key, item in node.output_data.items() if key != "structuredContent"}
    content = [{"type": "text", "text": message}]
    return returning(node, result | {"content": content, "isError": True})


def timeout(node: Node) -> Exception | None:
    """The client's own error, if the node is a request to an MCP server."""
    errors, types = sys.modules.get("mcp.shared.exceptions"), sys.modules.get("mcp.types")
    method = "tools/call" if is_tool(node) else node.name.removeprefix("mcp.")
    if errors is None or types is None or method == node.name:
        return None
    message = f"Request {method!r} timed out"
    if hasattr(errors, "MCPError"):
        build = getattr(errors, "RequestTimeoutError", errors.MCPError)
        error = build(code=types.REQUEST_TIMEOUT, message=message)
    else:
        error = errors.McpError(types.ErrorData(code=408, message=message))
    return cast(Exception, error)
