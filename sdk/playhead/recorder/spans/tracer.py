"""Reads the resource and the current span from the application's OpenTelemetry."""

from __future__ import annotations

from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource

from playhead_exporter.errors import PlayheadError
from playhead_exporter.redact import Redactor


def resource(redactor: Redactor) -> dict[str, Any]:
    """Return the redacted resource attributes, from `OTEL_*` variables and the SDK's detectors."""
    try:
        stated = detected_resource()
    except PlayheadError:  # It was reported as recording began.
        return {}
    if isinstance(words := stated.get("process.command_args"), list | tuple):
        stated["process.command_args"] = command = tuple(redactor.command(map(str, words)))
        stated["process.command_line"] = " ".join(command)
    return dict(redactor.attributes(stated))


def detected_resource() -> dict[str, Any]:
    try:
        return dict(Resource.create().attributes)
    except Exception as error:
        raise PlayheadError(
            f"OpenTelemetry cannot describe this process ({type(error).__name__}). Check "
            "OTEL_RESOURCE_ATTRIBUTES and OTEL_EXPERIMENTAL_RESOURCE_DETECTORS."
        ) from error


def outer_span() -> tuple[str, str] | None:
    """Return the trace id and span id of the application's current span, if there is one."""
    context = trace.get_current_span().get_span_context()
    return (f"{context.trace_id:032x}", f"{context.span_id:016x}") if context.is_valid else None
