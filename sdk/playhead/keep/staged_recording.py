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
from playhead.runtime.sources.locations import BundleSource, LogSource, RunSource
from playhead.runtime.sources.refs import Logs
from playhead_exporter import log as signed_log
from playhead_exporter import otlp
from playhead_exporter.log.storage.scratch import scratch_folder
from playhead_exporter.redact import Rules
from playhead_exporter.redact.rules import KINDS


@dataclass(frozen=True)
class StagedRecording:
    """A recording file in memory, ready to be written."""

    recording: Recording
    """The recording that `data` encodes. It has a signer if `data` is a bundle."""
    data: bytes
    command: tuple[str, ...] = ()
    """The command that the user gave, with the same pseudonyms."""
    replaced: Mapping[str, int] = field(default_factory=dict)
    """How many values of each kind of personal data became pseudonyms."""
    remaining: Mapping[str, int] = field(default_factory=dict)
    """How many values of each kind of personal data remain in it."""


def stage_unchanged(
    recording: Recording, run_source: RunSource | None, log: Logs, command: Sequence[str] = ()
) -> StagedRecording:
    return _stage_original(recording, run_source, log, command, _scan(recording, command, Rules()))


def stage_redacted(
    recording: Recording,
    run_source: RunSource | None,
    log: Logs,
    command: Sequence[str],
    asked: Rules,
) -> StagedRecording:
    """Stage a copy with pseudonyms, or the original if it holds no personal data.

    The rules are the built-in kinds, `asked`, and those in the settings.
    """
    settings = current_settings()
    further = joined(asked, _not_applied(settings.redact, recording))
    survey = _scan(recording, command, further)
    if (
        not survey.found
        and not (copy := _stage_original(recording, run_source, log, command, survey)).remaining
    ):
        return copy
    # A replay applies the rules to all new data, so leave out the kinds that were not found.
    rules = replace(further, kinds=tuple(kind for kind in KINDS if kind in survey.found))
    pseudonymiser = Pseudonymiser.for_user(rules, settings.pseudonym_key, recording)
    pseudonymiser.command(command)  # A flag may mark a value that the run holds too.
    derived = recordings.derive(recording, pseudonymiser.recording(recording))
    if recording.signer is None:
        data = _span_file(derived)
    else:
        data, signer = recordings.sign(derived)
        linked = tuple(replace(run, signer=signer) for run in derived.linked)
        derived = replace(derived, signer=signer, linked=linked)
    return StagedRecording(derived, data, pseudonymiser.command(command), replaced=survey.found)


def _scan(recording: Recording, command: Sequence[str], further: Rules) -> Pseudonymiser:
    """Scan a run and a command for personal data, which the result counts in `found`."""
    survey = Pseudonymiser(joined(Rules(KINDS), further))
    survey.scan(recording)
    survey.command(command)
    return survey


def _not_applied(rules: Rules, recording: Recording) -> Rules:
    """Return `rules`, or no rules if the run was already recorded with all of them."""
    applied = recording.root.attributes.get(semconv.RUN_REDACTION, ())
    return Rules() if set(rules.names) <= set(applied) else rules


def _stage_original(
    recording: Recording,
    run_source: RunSource | None,
    log: Logs,
    command: Sequence[str],
    survey: Pseudonymiser,
) -> StagedRecording:
    """Stage the run as a bundle, or as a span file if it is unsigned and so cannot be one."""
    if not isinstance(run_source, LogSource | BundleSource):
        unsigned = replace(recording, signer=None)
        return StagedRecording(
            unsigned, _span_file(recording), tuple(command), remaining=survey.found
        )
    with scratch_folder() as folder:
        export.write_bundle(recording, run_source, log, file := folder / "copy")
        first = signed_log.read_bundle(file, signing_key=current_settings().signing_key)
        data = file.read_bytes()
    for run in (first, *first.linked):
        survey.scan_raw_spans(list(map(otlp.decode_span, run.bodies)))
    return StagedRecording(
        replace(recording, signer=first.signer), data, tuple(command), remaining=survey.found
    )


def _span_file(recording: Recording) -> bytes:
    with scratch_folder() as folder:
        export.save(recording, file := folder / "copy")
        return file.read_bytes()
