"""Builds the recording file that `keep` writes: the original run, or a copy with pseudonyms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import playhead_semconv as semconv
from playhead.admin import export
from playhead.admin.derived import recordings
from playhead.admin.derived.pseudonymiser import Pseudonymiser
from playhead.envelope.recording import Recording
from playhead.recorder.redaction import joined
from playhead.runtime.record_session import current_settings
from playhead.runtime.sources.groups import RunGroup
from playhead.runtime.sources.locations import BundleSource, LogSource
from playhead.runtime.sources.refs import Logs
from playhead_exporter import log as signed_log
from playhead_exporter import otlp
from playhead_exporter.log.storage.scratch import scratch_folder
from playhead_exporter.redact import Rules
from playhead_exporter.redact.rules import KINDS


@dataclass(frozen=True)
class StagedRecording:
    """A recording file in memory, ready to be written."""

    group: RunGroup
    """The runs that `data` encodes. They have a signer if `data` is a bundle."""
    data: bytes
    command: tuple[str, ...] = ()
    """The command that the user gave, with the same pseudonyms as the recording."""
    replaced: Mapping[str, int] = field(default_factory=dict)
    """How many values of each kind of personal data became pseudonyms."""
    remaining: Mapping[str, int] = field(default_factory=dict)
    """How many values of each kind of personal data remain in it."""


def stage(
    group: RunGroup,
    log: Logs,
    command: Sequence[str] = (),
    redact: Rules | None = None,
) -> StagedRecording:
    """Stage a copy with pseudonyms, or the original if `redact` is None or it has no personal data.

    The rules are the built-in kinds, `redact`, and those in the settings.
    """
    recording = group.joined()
    further = Rules() if redact is None else joined(redact, _unapplied_rules(group))
    survey = Pseudonymiser(joined(Rules(KINDS), further))  # It only counts what it finds.
    survey.scan(recording)
    survey.command(command)
    if redact is None or not survey.found:
        signer, data = _original(group, log, survey)
        if redact is None or not survey.found:  # `_original` scanned the raw spans too.
            original = RunGroup(tuple(replace(run, signer=signer) for run in group.runs))
            return StagedRecording(original, data, tuple(command), remaining=survey.found)
    # A replay applies the rules to all new data, so leave out the kinds that were not found.
    rules = replace(further, kinds=tuple(kind for kind in KINDS if kind in survey.found))
    pseudonymiser = Pseudonymiser.for_user(rules, current_settings().pseudonym_key, recording)
    pseudonymiser.command(command)  # Learn values from its flags, which the run may hold too.
    derived = recordings.derive(recording, pseudonymiser.recording(recording))
    if any(run.signer is None for run in group.runs):
        data = _span_file(derived)
    else:
        data, signer = recordings.sign(derived, len(group.runs))
        linked = tuple(replace(run, signer=signer) for run in derived.linked)
        derived = replace(derived, signer=signer, linked=linked)
    command = pseudonymiser.command(command)
    return StagedRecording(group.edited(derived), data, command, replaced=survey.found)


def _unapplied_rules(group: RunGroup) -> Rules:
    """Return the rules of the settings, or none if the runs were recorded with all of them."""
    rules = current_settings().redact
    applied = (run.root.attributes.get(semconv.RUN_REDACTION, ()) for run in group.runs)
    return Rules() if all(set(rules.names) <= set(each) for each in applied) else rules


def _original(group: RunGroup, log: Logs, survey: Pseudonymiser) -> tuple[str | None, bytes]:
    """Return the unredacted run's signer and bundle, or None and a span file if it is unsigned.

    `survey` also scans the bundle's raw spans for personal data.
    """
    if not all(isinstance(group.sources[x.id], LogSource | BundleSource) for x in group.runs):
        return None, _span_file(group.joined())
    with scratch_folder() as folder:
        export.write_bundle(group, log, file := folder / "copy")
        signed = signed_log.read_bundle_runs(file, signing_key=current_settings().signing_key)
        data = file.read_bytes()
    for run in {x.id: x for main in signed for x in (main, *main.linked)}.values():
        survey.scan_raw_spans(list(map(otlp.decode_span, run.bodies)))
    return signed[0].signer, data


def _span_file(recording: Recording) -> bytes:
    with scratch_folder() as folder:
        export.save(recording, file := folder / "copy")
        return file.read_bytes()
