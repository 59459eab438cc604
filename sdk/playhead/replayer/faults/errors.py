"""The other side says that it has failed."""

from __future__ import annotations

from functools import partial

from playhead import dialects
from playhead.replayer.faults import mcp
from playhead.replayer.faults.kind import Injection, Kind, Target
from playhead.replayer.faults.substitutes import raising, responding, returning


class ModelError(RuntimeError):
    """What a function behind `@playhead.llm` raises in place of its provider's error."""

    def __init__(self, message: str, status_code: int = 500) -> None:
        super().__init__(message)
        self.status_code = status_code


def _status(status: int, message: str, retry_after: float | None, target: Target) -> Injection:
    message += " (an injected fault)"
    if (model := target.model) is None:
        return raising(target.node, ModelError(f"Error code: {status} - {message}", status))
    written = dialects.write_error(
        model.dialect, status, message, path=model.path, retry_after=retry_after
    )
    return responding(target.node, status, written.headers, [written.body])


def _error(target: Target) -> Injection:
    node = target.node
    if target.is_exchange:
        return responding(node, 500, [("content-type", "text/plain")], [b"Internal Server Error"])
    message = f"{node.name} failed (an injected fault)"
    if node.shape == "process":
        return returning(node, {"status": 1, "stdout": "", "stderr": f"{message}\n"})
    if mcp.is_tool(node):
        return mcp.failed(node, message)
    return raising(node, RuntimeError(message))


RATE_LIMIT = Kind(
    "rate_limit",
    "a model call",
    lambda target: target.is_model,
    partial(_status, 429, "Rate limit reached", 1.0),
    ("429", "rate_limited", "throttled", "too_many_requests"),
)
SERVER_ERROR = Kind(
    "server_error",
    "a model call",
    lambda target: target.is_model,
    partial(_status, 500, "Internal server error", None),
    ("500", "5xx", "internal_error", "internal_server_error"),
)
ERROR = Kind(
    "error",
    "a tool, a retrieval, a program or an HTTP request",
    lambda target: not target.is_model,
    _error,
    ("exception", "failure", "tool_error"),
)
