"""Faults in which a provider, a tool or a program reports an error, answers late, or times out."""

from __future__ import annotations

import subprocess
import sys
from functools import partial
from typing import cast

from playhead import dialects
from playhead.dialects.fields import as_object
from playhead.envelope.node import Node
from playhead.replayer.faults.injection import serve_error, serve_response, serve_result
from playhead.replayer.faults.kind import FaultKind, FaultTarget
from playhead.replayer.matching.call_matcher import Substitute

_DEFAULT_DELAY = 0.5


class ModelError(RuntimeError):
    """The error injected into a `@playhead.llm` function, in place of a provider's own type."""

    def __init__(self, message: str, status_code: int = 500) -> None:
        super().__init__(message)
        self.status_code = status_code


def _status(
    status: int, message: str, retry_after: float | None, target: FaultTarget
) -> Substitute:
    message += " (an injected fault)"
    if (model := target.model) is None:
        return serve_error(target.node, ModelError(f"Error code: {status} - {message}", status))
    written = dialects.write_error(
        model.dialect, status, message, path=model.path, retry_after=retry_after
    )
    return serve_response(target.node, status, written.headers, [written.body])


def _error(target: FaultTarget) -> Substitute:
    node = target.node
    if target.is_exchange:
        headers = [("content-type", "text/plain")]
        return serve_response(node, 500, headers, [b"Internal Server Error"])
    message = f"{node.name} failed (an injected fault)"
    if node.shape == "process":
        return serve_result(node, {"status": 1, "stdout": "", "stderr": f"{message}\n"})
    if _is_mcp_tool(node):  # An MCP server reports a tool's exception as an `isError` result.
        result = {key: item for key, item in node.output_data.items() if key != "structuredContent"}
        content = [{"type": "text", "text": message}]
        return serve_result(node, result | {"content": content, "isError": True})
    return serve_error(node, RuntimeError(message))


def _timeout(target: FaultTarget) -> Substitute:
    if (own := target.failure("timeout")) is not None:
        return serve_error(target.node, own)
    node = target.node
    if node.shape == "process":
        return serve_error(node, subprocess.TimeoutExpired(node.input_data["args"], 0))
    error = _mcp_timeout(node) or TimeoutError(f"{node.name} timed out (an injected fault)")
    return serve_error(node, error)


def _delay(target: FaultTarget) -> Substitute:
    seconds = _DEFAULT_DELAY if target.seconds is None else target.seconds
    read_timeout = target.transport.read_timeout() if target.transport else None
    if target.query is not None:
        read_timeout = target.query.timeout
    if read_timeout is not None and read_timeout < seconds:
        return _timeout(target)._replace(delay=read_timeout)
    return Substitute(target.node, delay=seconds, is_recorded=True)


def _is_mcp_tool(node: Node) -> bool:
    return "playhead/beside" in as_object(node.output_data)


def _mcp_timeout(node: Node) -> Exception | None:
    """Return the MCP client's timeout error, or None if the node is not an MCP request."""
    errors, types = sys.modules.get("mcp.shared.exceptions"), sys.modules.get("mcp.types")
    method = "tools/call" if _is_mcp_tool(node) else node.name.removeprefix("mcp.")
    if errors is None or types is None or method == node.name:
        return None
    message = f"Request {method!r} timed out"
    if hasattr(errors, "MCPError"):
        build = getattr(errors, "RequestTimeoutError", errors.MCPError)
        error = build(code=types.REQUEST_TIMEOUT, message=message)
    else:
        error = errors.McpError(types.ErrorData(code=408, message=message))
    return cast(Exception, error)


_rate_limit = partial(_status, 429, "Rate limit reached", 1.0)
_server_error = partial(_status, 500, "Internal server error", None)

RATE_LIMIT = FaultKind("rate_limit", "a model call", lambda target: target.is_model, _rate_limit)
SERVER_ERROR = FaultKind(
    "server_error", "a model call", lambda target: target.is_model, _server_error
)
ERROR = FaultKind(
    "error",
    "a tool, a retrieval, a program or an HTTP request",
    lambda target: not (target.is_model or target.is_query),
    _error,
)
TIMEOUT = FaultKind("timeout", "a call", lambda _: True, _timeout)
DELAY = FaultKind("delay", "a call", lambda _: True, _delay, timed=True)
