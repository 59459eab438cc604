"""Signs OpenTelemetry spans into an append-only log. It knows spans, never agents.

PYTEST_DONT_REWRITE: pytest would warn if it found this package imported before its plugins.
"""

from typing import TYPE_CHECKING

from playhead_exporter.errors import PlayheadError

if TYPE_CHECKING:
    from playhead_exporter.signing import SigningSpanExporter

__all__ = ["PlayheadError", "SigningSpanExporter"]


def __getattr__(name: str) -> object:
    # Importing an error or a redaction rule should not cost the OpenTelemetry SDK.
    if name == "SigningSpanExporter":
        from playhead_exporter.signing import SigningSpanExporter

        return SigningSpanExporter
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
