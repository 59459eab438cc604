"""The stand-in for an API key that is not set, which must never be sent to a provider."""

from __future__ import annotations

from ipaddress import ip_address
from urllib.parse import urlsplit

from playhead.boundary.http import HttpRequest, header

PLACEHOLDER = "playhead-replay-placeholder"

_VARIABLES = {
    "api-key": "AZURE_OPENAI_API_KEY",
    "x-api-key": "ANTHROPIC_API_KEY",
    "x-goog-api-key": "GEMINI_API_KEY",
    "authorization": "OPENAI_API_KEY",
}


def missing_key(request: HttpRequest) -> str | None:
    """The variable for which this request carries the placeholder."""
    if header(request.headers, "authorization").startswith("AWS4"):
        signed = PLACEHOLDER in header(request.headers, "authorization")
        return "AWS_ACCESS_KEY_ID" if signed else None
    for name, variable in _VARIABLES.items():
        if PLACEHOLDER in header(request.headers, name):
            return variable
    return "GEMINI_API_KEY" if PLACEHOLDER in request.url else None


def is_local(request: HttpRequest) -> bool:
    """A model on this machine seldom asks for a key."""
    host = urlsplit(request.url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
