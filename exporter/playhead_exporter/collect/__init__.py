"""An OTLP server that redacts, signs and chains the spans that it receives."""

from playhead_exporter.collect.access import Access, Tls, read_token
from playhead_exporter.collect.cleaning import Cleaner
from playhead_exporter.collect.collector import Collector

__all__ = ["Access", "Cleaner", "Collector", "Tls", "read_token"]
