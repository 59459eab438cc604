"""Chooses the backend that gets spans besides the log: an OTLP endpoint or a tracer provider."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from playhead.recorder.constants import VERSION
from playhead.recorder.redaction import Redaction, RunRedactor
from playhead.recorder.spans import export_filter
from playhead.recorder.spans.codec import SCOPE
from playhead.runtime.settings import Settings
from playhead.runtime.setup_errors import warn_or_raise
from playhead_exporter.client.endpoint import Endpoint, endpoint_in
from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import SpanData

if TYPE_CHECKING:
    from playhead.envelope.node import Node
    from playhead.recorder.sinks.backend import Shipper
    from playhead_exporter.client.batcher import Forms

_shippers: dict[object, Shipper | None] = {}


def otel_variables() -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if name.startswith("OTEL_")}


def shipper_for(
    settings: Settings,
    redaction: Redaction,
    environment: Mapping[str, str] | None = None,
    resource: Mapping[str, Any] | None = None,
) -> Shipper | None:
    """Return the cached `Shipper` for the configured backend, or None if there is no backend.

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
    shipper = None
    if provider is not None:  # It probably exports to the same endpoint, so do not use both.
        shipper = _to_provider(provider, content)
    else:
        try:
            if (endpoint := endpoint_in(environment)) is not None:
                resource = resource or process_resource(redaction, content)
                shipper = _to_endpoint(endpoint, content, resource)
        except PlayheadError as error:
            warn_or_raise(settings, error, "No spans are sent, and the log is not affected.")
            return None
    return _shippers.setdefault(key, shipper)


def shippers() -> list[Shipper]:
    return list(filter(None, _shippers.values()))


def process_resource(redaction: Redaction, content: bool) -> dict[str, Any]:
    """Return this process's resource attributes, with the command line only if `content` is set."""
    from playhead.recorder.spans import tracer

    stated = tracer.resource(RunRedactor(redaction, lambda cause: None))
    return {k: v for k, v in stated.items() if content or not k.startswith("process.command")}


def _to_endpoint(endpoint: Endpoint, content: bool, resource: Mapping[str, Any]) -> Shipper:
    from playhead.recorder.sinks.backend import Shipper
    from playhead.recorder.sinks.export_queue import Destination
    from playhead_exporter.client.batcher import Courier, transport_to

    transport = transport_to(endpoint, f"OTel-OTLP-Exporter-Playhead/{VERSION}")
    origin = SpanData("", "", resource=dict(resource), scope_name=SCOPE, scope_version=VERSION)
    destination = Destination(
        str(endpoint),
        lambda lose: Courier(transport(), origin, lose),
        partial(_span_builders, content),
        endpoint.timeout,
    )
    return Shipper(destination, content=content)


def _to_provider(provider: Any, content: bool) -> Shipper:
    from playhead.recorder.sinks.backend import Shipper
    from playhead.recorder.sinks.export_queue import Destination
    from playhead.recorder.sinks.tracer_provider import OwnProvider, ProviderCarrier

    own = OwnProvider(provider, lambda: shipper.flush().wait())
    destination = Destination(
        "the application's tracer provider",
        partial(ProviderCarrier, own),
        partial(_span_builders, content),
    )
    shipper = Shipper(destination, content=content, on_start=own.connect)
    return shipper


def _span_builders(content: bool, run_id: str, node: Node) -> Forms:
    """Return builders of a node's span, largest first, to fall back on if one is too large."""
    if not content:
        return [partial(export_filter.without_content, run_id, node, "setting")]
    return [
        partial(export_filter.with_content, run_id, node),
        partial(export_filter.with_content, run_id, node, derived=False),
        partial(export_filter.without_content, run_id, node, "size"),
    ]
