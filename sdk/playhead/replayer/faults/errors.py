"""Faults in which a provider, a tool or a program reports an error."""

from __future__ import annotations

from functools import partial

from playhead import dialects
from playhead.replayer.faults import mcp
from playhead.replayer.faults.injection import Injection, serve_error, serve_response, serve_result
from playhead.replayer.faults.kind import FaultKind, FaultTarget


class ModelError(RuntimeError):
    """The injected error of a `@playhead.llm` function, whose provider's error type is unknown."""

    def __init__(self, message: str, status_code: int = 500) -> None:
        super().__init__(message)
        self.status_code = status_code


def _status(status: int, message: str, retry_after: float | None, target: FaultTarget) -> Injection:
    message += " (an injected fault)"
    if (model := target.model) is None:
        return serve_error(target.node, ModelError(f"Error code: {status} - {message}", status))
    written = dialects.write_error(
        model.dialect, status, message, path=model.path, retry_after=retry_after
    )
    return serve_response(target.node, status, written.headers, [written.body])


def _error(target: FaultTarget) -> Injection:
    node = target.node
    if target.is_exchange:
        headers = [("content-type", "text/plain")]
        return serve_response(node, 500, headers, [b"Internal Server Error"])
    message = f"{node.name} failed (an injected fault)"
    if node.shape == "process":
        return serve_result(node, {"status": 1, "stdout": "", "stderr": f"{message}\n"})
    if mcp.is_tool(node):
        return mcp.serve_tool_error(node, message)
    return serve_error(node, RuntimeError(message))


RATE_LIMIT = FaultKind(
    "rate_limit",
    "a model call",
    lambda target: target.is_model,
    partial(_status, 429, "Rate limit reached", 1.0),
    ("429", "rate_limited", "throttled", "too_many_requests"),
)
SERVER_ERROR = FaultKind(
    "server_error",
    "a model call",
    lambda target: target.is_model,
    partial(_status, 500, "Internal server error", None),
    ("500", "5xx", "internal_error", "internal_server_error"),
)
ERROR = FaultKind(
    "error",
    "a tool, a retrieval, a program or an HTTP request",
    lambda target: not target.is_model,
    _error,
    ("exception", "failure", "tool_error"),
)
