"""Removes credentials from whatever is about to be hashed, stored or exported."""

from playhead_exporter.redact.markers import MARKER
from playhead_exporter.redact.redactor import Redactor

__all__ = ["MARKER", "Redactor"]
