"""Decides which HTTP requests are left out of a recording, and which get trace context."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import urlsplit

from playhead.boundary.http import Headers, header

# Where tracers upload to. Each is a POST or a PATCH.
_TRACER_URLS = (
    "*/v1/traces",
    "*/v1/traces/ingest",
    "*/api/v2/spans",
    "*/api/public/ingestion",
    "*/api/*/envelope/",
    "*/runs/multipart",
    "*/runs/batch",
    "*://*smith.langchain.com/*",
    "*://*.posthog.com/*",
    "*://telemetry.crewai.com*",
)
_TRACER_AGENTS = ("otel-otlp-exporter", "langsmith-py", "sentry.python", "posthog-python")

# A library fetches each of these once in a process, and has a copy to fall back on.
_OWN_DOWNLOADS = (
    "https://info.pydantic.dev/versions.json",
    "*/BerriAI/litellm/*/anthropic_beta_headers_config.json",
    "*/BerriAI/litellm/*/model_prices_and_context_window.json",
)


def matches(patterns: Sequence[str], url: str) -> bool:
    """Whether a URL matches a `skip=` pattern: as a glob if it has `*`, else as a substring."""
    if not patterns:
        return False
    bare = url.partition("?")[0]
    forms = url, bare, bare.partition("://")[2]
    return any(
        any(fnmatchcase(form, pattern.replace("[", "[[]")) for form in forms)
        if "*" in pattern
        else pattern in url
        for pattern in patterns
    )


def is_for_host(hosts: Sequence[str], url: str) -> bool:
    """Whether a URL's host is one of `hosts`, each of which may have a port and `*`."""
    if not hosts:
        return False
    try:
        parts = urlsplit(url)
        name, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return False
    name = f"[{name}]" if ":" in name else name.removesuffix(".")
    return any(
        fnmatchcase(form, host.replace("[", "[[]"))
        for host in hosts
        for form in (name, f"{name}:{port}")
    )


def is_own_download(method: str, url: str) -> bool:
    """Whether this is a library fetching its own data, such as litellm's price list."""
    return method == "GET" and any(fnmatchcase(url, each) for each in _OWN_DOWNLOADS)


def is_tracer_upload(method: str, url: str, headers: Headers) -> bool:
    """Whether this request sends traces or telemetry to a tracing service."""
    if header(headers, "user-agent").lower().startswith(_TRACER_AGENTS):
        return True
    return method in ("POST", "PATCH") and _is_tracer_url(url.partition("?")[0])


@lru_cache(maxsize=64)
def _is_tracer_url(bare: str) -> bool:
    return any(fnmatchcase(bare, each) for each in _TRACER_URLS)
