"""Writes a recording to a bundle or a span file."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead.record import outbound
from playhead.record.constants import VERSION
from playhead.runtime import sources
from playhead.runtime.places import Bundle, SignedLog, log_paths
from playhead.runtime.recording import current_settings
from playhead.runtime.refs import Logs
from playhead_exporter import log as signed_log
from playhead_exporter import otlp
from playhead_exporter.errors import PlayheadError


def export(ref: str, log: Logs, target: Path, format: str) -> Recording:
    recording, place = sources.locate(ref, log)
    check_target(target, ref, log)
    if format != "bundle":
        otlp.write_spans(with_content(recording), target, format)
    elif isinstance(place, SignedLog):
        key = current_settings().signing_key
        signed_log.write_bundle(place.log, recording.id, target, signing_key=key)
    elif isinstance(place, Bundle):
        shutil.copyfile(place.path, target)
    else:
        raise PlayheadError(
            f"Run {recording.id[:12]} is unsigned here, and a bundle would vouch for it. Export it "
            "from a log that holds all of it, or choose --format otlp-json."
        )
    return recording


def check_target(target: Path, ref: str, log: Logs) -> None:
    """Make sure that writing `target` can work, and spares what is read."""
    for source in log_paths(log if sources.names_a_run(ref) else ref):
        is_in_a_log = signed_log.is_log(source) and source.resolve() == target.resolve().parent
        if is_in_a_log or source.resolve() == target.resolve():
            raise PlayheadError(f"Writing {target} would change {source}. Name another file.")
    if target.is_dir() or not target.parent.is_dir():
        cause = "is a folder" if target.is_dir() else "is in a folder that does not exist"
        raise PlayheadError(f"{target} {cause}. Name a file in a folder that exists.")


def save(result: Recording, target: Path) -> None:
    """Write the result of a replay as a span file. It is unsigned: it did not really happen."""
    otlp.write_spans(with_content(result), target, "otlp-json")


def with_content(recording: Recording) -> Iterator[otlp.SpanData]:
    """The spans, with the GenAI conventions' content attributes derived from the payloads."""
    resource = {"service.name": os.environ.get("OTEL_SERVICE_NAME", recording.name)}
    for node in recording.nodes:
        span = outbound.with_content(recording.id, node)
        attributes = dict(span.attributes)
        if node is recording.root and recording.gaps:
            attributes[semconv.RUN_GAP] = recording.gaps[0]
            attributes.pop(semconv.RUN_DIGEST, None)
        yield replace(span, attributes=attributes, resource=resource, scope_version=VERSION)
