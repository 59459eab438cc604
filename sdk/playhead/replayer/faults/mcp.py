"""Builds failures of MCP requests in the form that the protocol and its client library use."""

from __future__ import annotations

import sys
from typing import cast

from playhead.dialects.fields import as_object
from playhead.envelope.node import Node
from playhead.replayer.faults.injection import Injection, serve_result

_MARK = "playhead/beside"


def is_tool(node: Node) -> bool:
    return _MARK in as_object(node.output_data)


def serve_tool_error(node: Node, message: str) -> Injection:
    """Serve an `isError` result, which is how an MCP server reports a tool's exception."""
    result = {key: item for key, item in node.output_data.items() if key != "structuredContent"}
    content = [{"type": "text", "text": message}]
    return serve_result(node, result | {"content": content, "isError": True})


def timeout(node: Node) -> Exception | None:
    """Return the MCP client's timeout error, or None if the node is not an MCP request."""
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
