"""The OTLP server of `playhead collect`, which redacts spans and appends them to a signed log.

Start at `collector.Collector`. A request comes in through `http` or `grpc`, is authorised by
`access`, and goes to `receiver`, which uses `redaction` and then `group_commit`, and builds the
response. `metrics` counts it.
"""

from playhead_exporter.collect.access import Access, Tls, read_token
from playhead_exporter.collect.collector import Collector
from playhead_exporter.collect.redaction import BatchRedactor

__all__ = ["Access", "BatchRedactor", "Collector", "Tls", "read_token"]
