"""Writes an HTTP error response in each provider's format."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from playhead.dialects.dialect import Dialect
from playhead.dialects.fields import Object
from playhead.dialects.writers import wire


@dataclass(frozen=True, slots=True)
class ErrorResponse:
    status: int
    headers: list[tuple[str, str]]
    body: bytes


class _Names(NamedTuple):
    anthropic: str
    google: str
    aws: str
    openai_code: str | None = None


_BAD_REQUEST, _SERVER_ERROR = 400, 500
_NAMES = {
    400: _Names("invalid_request_error", "INVALID_ARGUMENT", "ValidationException"),
    401: _Names(
        "authentication_error", "UNAUTHENTICATED", "UnrecognizedClientException", "invalid_api_key"
    ),
    403: _Names("permission_error", "PERMISSION_DENIED", "AccessDeniedException"),
    404: _Names("not_found_error", "NOT_FOUND", "ResourceNotFoundException", "model_not_found"),
    408: _Names("timeout_error", "DEADLINE_EXCEEDED", "ModelTimeoutException"),
    413: _Names("request_too_large", "INVALID_ARGUMENT", "ValidationException"),
    429: _Names(
        "rate_limit_error", "RESOURCE_EXHAUSTED", "ThrottlingException", "rate_limit_exceeded"
    ),
    500: _Names("api_error", "INTERNAL", "InternalServerException"),
    503: _Names("api_error", "UNAVAILABLE", "ServiceUnavailableException"),
    504: _Names("timeout_error", "DEADLINE_EXCEEDED", "ModelTimeoutException"),
    529: _Names("overloaded_error", "UNAVAILABLE", "ServiceUnavailableException"),
}


def write_error(
    dialect: Dialect | None,
    status: int,
    message: str,
    *,
    code: str | None = None,
    path: str = "",
    retry: bool | None = None,
    retry_after: float | None = None,
) -> ErrorResponse:
    """Build an error response in a dialect, or in OpenAI's format if `dialect` is None.

    `code` replaces the provider's usual name for the status; `read_reply` returns it as
    `error.type`. `path` distinguishes Claude on Bedrock from Claude elsewhere. `retry` sets the
    header that OpenAI's and Anthropic's clients obey whatever the status. `retry_after` is in
    seconds.
    """
    names = _NAMES.get(status) or _NAMES[_SERVER_ERROR if status > _SERVER_ERROR else _BAD_REQUEST]
    family = dialect.name.partition(".")[0] if dialect else "openai"
    headers = [("content-type", wire.JSON)]
    body: Object
    if family == "bedrock" or path.endswith(("/invoke", "/invoke-with-response-stream")):
        headers.append(("x-amzn-errortype", code or names.aws))
        body = {"message": message, "__type": code or names.aws}
    elif family == "anthropic":
        body = {"type": "error", "error": {"type": code or names.anthropic, "message": message}}
    elif family == "gemini":
        body = {"error": {"code": status, "message": message, "status": code or names.google}}
    else:
        kind = "server_error" if status >= _SERVER_ERROR else "invalid_request_error"
        code = code or names.openai_code
        body = {"error": {"message": message, "type": kind, "param": None, "code": code}}
    if retry is not None:
        headers.append(("x-should-retry", str(retry).lower()))
    if retry_after is not None:
        headers.append(("retry-after", str(math.ceil(retry_after))))
        headers.append(("retry-after-ms", str(round(retry_after * 1000))))
    return ErrorResponse(status, headers, wire.json_bytes(body))
