"""Store OpenTelemetry spans in a signed, append-only log. This package knows nothing of agents.

The entry point is `SigningSpanExporter`. Read `signing` first, then `log` (storage and
verification), `redact` and `otlp` (span formats). `client` sends spans, and `collect` receives
them.

PYTEST_DONT_REWRITE: pytest would warn if it found this package imported before its plugins.
"""

from typing import TYPE_CHECKING

from playhead_exporter.errors import PlayheadError
from playhead_exporter.lazy import lazy_getattr

if TYPE_CHECKING:
    from playhead_exporter.signing import SigningSpanExporter
else:
    # Importing an error or a redaction rule must not import the OpenTelemetry SDK.
    __getattr__ = lazy_getattr(globals(), {"SigningSpanExporter": "signing"})

__all__ = ["PlayheadError", "SigningSpanExporter"]
