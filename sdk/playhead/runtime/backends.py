"""Chooses the backend that gets spans besides the log: an OTLP endpoint or a tracer provider."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from playhead.envelope.node import Node
from playhead.recorder.constants import VERSION
from playhead.recorder.redaction import Redaction, RunRedactor
from playhead.recorder.sinks.backend import NodeExporter
from playhead.recorder.sinks.export_queue import Destination
from playhead.recorder.spans import export_filter
from playhead.recorder.spans.codec import SCOPE
from playhead.runtime.settings import Settings
from playhead.runtime.setup_errors import warn_or_raise
from playhead_exporter.client.batcher import Batcher, SpanForms, transport_factory
from playhead_exporter.client.endpoint import Endpoint, endpoint_from
from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import SpanData

_shippers: dict[object, NodeExporter | None] = {}


def otel_variables() -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if name.startswith("OTEL_")}


def shipper_for(
    settings: Settings,
    redaction: Redaction,
    environment: Mapping[str, str] | None = None,
    resource: Mapping[str, Any] | None = None,
) -> NodeExporter | None:
    """Return the cached `NodeExporter` for the configured backend, or None if there is no backend.

    `environment` holds the `OTEL_*` variables and `resource` the resource attributes; both default
    to this process's. An invalid variable warns and returns None, or raises if `strict` is set.
    """
    if not settings.export:
        return None
    environment = otel_variables() if environment is None else environment
    provider, content = settings.tracer_provider, settings.export_content
    key = repr((sorted(environment.items()), content, redaction.rules.names, resource)), provider
    if key in _shippers:
        return _shippers[key]
    exporter = None
    if provider is not None:  # It probably exports to the same endpoint, so do not use both.
        exporter = _to_provider(provider, content)
    else:
        try:
            if (endpoint := endpoint_from(environment)) is not None:
                resource = resource or process_resource(redaction, content)
                exporter = _to_endpoint(endpoint, content, resource)
        except PlayheadError as error:
            warn_or_raise(settings, error, "No spans are sent, and the log is not affected.")
            return None
    return _shippers.setdefault(key, exporter)


def shippers() -> list[NodeExporter]:
    return list(filter(None, _shippers.values()))


def process_resource(redaction: Redaction, content: bool) -> dict[str, Any]:
    """Return this process's resource attributes, with the command line only if `content` is set."""
    from playhead.recorder.spans import tracer

    stated = tracer.resource(RunRedactor(redaction, lambda cause: None))
    return {k: v for k, v in stated.items() if content or not k.startswith("process.command")}


def _to_endpoint(endpoint: Endpoint, content: bool, resource: Mapping[str, Any]) -> NodeExporter:
    transport = transport_factory(endpoint, f"OTel-OTLP-Exporter-Playhead/{VERSION}")
    origin = SpanData("", "", resource=dict(resource), scope_name=SCOPE, scope_version=VERSION)
    destination = Destination(
        str(endpoint),
        lambda lose: Batcher(transport(), origin, lose),
        partial(_span_builders, content),
        endpoint.timeout,
    )
    return NodeExporter(destination, content=content)


def _to_provider(provider: Any, content: bool) -> NodeExporter:
    from playhead.recorder.sinks.tracer_provider import ProviderConnection, ProviderSender

    own = ProviderConnection(provider, lambda: exporter.flush().wait())
    name = "the application's tracer provider"
    destination = Destination(name, partial(ProviderSender, own), partial(_span_builders, content))
    exporter = NodeExporter(destination, content=content, on_start=own.connect)
    return exporter


def _span_builders(content: bool, run_id: str, node: Node) -> SpanForms:
    """Return functions that build a node's span. Each makes a smaller one than the one before."""
    if not content:
        return [partial(export_filter.without_content, run_id, node, "setting")]
    return [
        partial(export_filter.with_content, run_id, node),
        partial(export_filter.with_content, run_id, node, derived=False),
        partial(export_filter.without_content, run_id, node, "size"),
    ]
