"""Writes a run, or the runs of a session, to a bundle or a span file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import playhead_semconv as semconv
from playhead.admin import output_files
from playhead.admin.derived import recordings
from playhead.envelope.recording import Recording
from playhead.recorder.constants import VERSION
from playhead.recorder.spans import export_filter
from playhead.runtime.record_session import current_settings
from playhead.runtime.sources import groups, load, locations
from playhead.runtime.sources.groups import RunGroup
from playhead.runtime.sources.locations import BundleSource, LogSource, RunSource
from playhead.runtime.sources.refs import Logs
from playhead_exporter import log as signed_log
from playhead_exporter import otlp
from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import replacing
from playhead_exporter.redact import Rules


@dataclass(frozen=True)
class ExportResult:
    group: RunGroup
    replaced: Mapping[str, int] = field(default_factory=dict)
    """How many values of each kind of personal data became pseudonyms."""
    lacks_list: bool = False
    """Whether the bundle has no signed list of its entries, for lack of the log's private key."""


def export_run(
    ref: str | RunGroup,
    log: Logs,
    target: Path,
    format: str,
    *,
    redact: Rules | None = None,
    force: bool = False,
) -> ExportResult:
    """Write a run, or a group from `log`, to `target`. With `redact`, write derived recordings."""
    group = ref if isinstance(ref, RunGroup) else groups.named(ref, log)
    kind = output_files.BUNDLE if format == "bundle" else output_files.SPANS
    check_target(target, ref if isinstance(ref, str) else "last", log, kind, force=force)
    exported = ExportResult(group) if redact is None else _redacted(group, redact)
    if format != "bundle":
        otlp.write_spans(with_content(exported.group.joined()), target, format)
    elif redact is not None:
        _write(target, recordings.sign(exported.group.joined(), len(group.runs))[0])
    else:
        return replace(exported, lacks_list=not write_bundle(group, log, target))
    return exported


def _redacted(group: RunGroup, rules: Rules) -> ExportResult:
    from playhead.admin.derived.pseudonymiser import Pseudonymiser

    recording = group.joined()
    pseudonymiser = Pseudonymiser.for_user(rules, current_settings().pseudonym_key, recording)
    derived = recordings.derive(recording, pseudonymiser.recording(recording))
    return ExportResult(group.edited(derived), pseudonymiser.found)


def _write(target: Path, data: bytes) -> None:
    with replacing(target) as file:
        file.write(data)


def write_bundle(group: RunGroup, log: Logs, target: Path) -> bool:
    """Write a group's runs and their linked runs as a bundle.

    Returns False if the log's private key was not available to sign the list of entries.
    """
    sources = [group.sources[run.id] for run in group.runs]
    if isinstance(sources[0], BundleSource) and len(set(map(id, sources))) == 1:
        return _copy_from_bundle(group, sources[0], target)
    for run in (each for each in group.all_runs if each.origin == "unsealed"):
        raise PlayheadError(
            f"Run {run.id[:12]} is not sealed yet, and a bundle holds only what is signed. A run "
            "that goes on is sealed every 30 seconds. Try again, or choose --format otlp-json."
        )
    first, *others = [(_main_log(run, group.sources[run.id]), run.id) for run in group.runs]
    everywhere = locations.open_sources(log)
    linked = [(_log_of(run, everywhere), run.id) for run in group.linked]
    key = current_settings().signing_key
    return signed_log.write_bundle(*first, target, signing_key=key, linked=linked, others=others)


def _copy_from_bundle(group: RunGroup, source: BundleSource, target: Path) -> bool:
    ids = [run.id for run in group.runs]
    for run_id in set(ids) - set(source.main_ids()):
        raise PlayheadError(
            f"Run {run_id[:12]} is a linked run in {source.path}, which was signed as a "
            "whole. Export it from its log, or with --format otlp-json."
        )
    if len(ids) < len(source.main_ids()):
        signed_log.write_part(source.path, ids, [run.id for run in group.linked], target)
        return False
    _write(target, source.path.read_bytes())
    return True


def _main_log(run: Recording, source: RunSource | None) -> signed_log.Log:
    if isinstance(source, BundleSource):
        raise PlayheadError(
            f"Run {run.id[:12]} is in {source.path} and others are not, and bundles cannot be "
            "joined. Export the runs from their log, or choose --format otlp-json."
        )
    if not isinstance(source, LogSource):
        raise PlayheadError(
            f"Run {run.id[:12]} is unsigned here, and a bundle would vouch for it. Export it "
            "from a log that holds all of it, or choose --format otlp-json."
        )
    return source.log


def _log_of(linked: Recording, sources: Sequence[RunSource]) -> signed_log.Log:
    holders = locations.sources_holding(linked.id, sources)
    source = locations.read_merged(linked.id, holders)[1] if holders[1:] else holders[0]
    if not isinstance(source, LogSource):
        raise PlayheadError(
            f"The linked run {linked.id[:12]} is not whole in any of these logs, so no bundle can "
            "vouch for it. Name its log too, or export with --format otlp-json."
        )
    return source.log


def check_target(
    target: Path, ref: str, log: Logs, kind: output_files.FileKind, *, force: bool
) -> None:
    """Raise unless `target` is safe to write. Even `force` cannot overwrite the run's source."""
    for source in locations.log_paths(log if load.is_run_ref(ref) else ref):
        is_in_a_log = signed_log.is_log(source) and source.resolve() == target.resolve().parent
        if is_in_a_log or source.resolve() == target.resolve():
            raise PlayheadError(f"Writing {target} would change {source}. Name another file.")
    if target.is_dir() or not target.parent.is_dir():
        cause = "is a folder" if target.is_dir() else "is in a folder that does not exist"
        raise PlayheadError(f"{target} {cause}. Name a file in a folder that exists.")
    output_files.require_same_kind(target, kind, force=force)


def save(result: Recording, target: Path) -> None:
    """Write the result of a replay as a span file. It is unsigned, since it is not a real run."""
    otlp.write_spans(with_content(result), target, "otlp-json")


def with_content(recording: Recording) -> Iterator[otlp.SpanData]:
    """Yield the spans of a run and its linked runs, with the GenAI content attributes."""
    for run in (recording, *recording.linked):
        resource = {"service.name": os.environ.get("OTEL_SERVICE_NAME", run.name)}
        for node in run.nodes:
            span = export_filter.with_content(run.id, node)
            attributes = dict(span.attributes)
            if node is run.root and run.gaps:
                attributes[semconv.RUN_GAP] = run.gaps[0]
                attributes.pop(semconv.RUN_DIGEST, None)
            yield replace(span, attributes=attributes, resource=resource, scope_version=VERSION)
