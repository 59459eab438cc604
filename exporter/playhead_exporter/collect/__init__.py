"""An OTLP server that redacts, signs and chains the spans that it receives."""

from playhead_exporter.collect.access import Access, Tls, read_token
from playhead_exporter.collect.collector import Collector
from playhead_exporter.collect.redaction import Cleaner

__all__ = ["Access", "Cleaner", "Collector", "Tls", "read_token"]
