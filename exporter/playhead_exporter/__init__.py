"""Signs OpenTelemetry spans into an append-only log. It knows spans, never agents.

PYTEST_DONT_REWRITE: pytest would warn if it found this package imported before its plugins.
"""

from typing import TYPE_CHECKING

from playhead_exporter.errors import PlayheadError
from playhead_exporter.lazy import on_first_use

if TYPE_CHECKING:
    from playhead_exporter.signing import SigningSpanExporter
else:
    # Importing an error or a redaction rule should not cost the OpenTelemetry SDK.
    __getattr__ = on_first_use(globals(), {"SigningSpanExporter": "signing"})

__all__ = ["PlayheadError", "SigningSpanExporter"]
