"""Lists and rotates a log's keys, and selects and erases its runs."""

import contextlib
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import playhead_semconv as semconv
from playhead.admin.linked_erasure import Family, needed_startups
from playhead.recorder.redaction import key_id
from playhead.recorder.run_tags import IDENTITIES
from playhead.runtime.kept_recordings import SUFFIX, project_root
from playhead.runtime.record_session import checkpoint_folder_for, current_settings
from playhead.runtime.redaction_rules import existing_pseudonyms
from playhead.runtime.settings import current_folder
from playhead.runtime.sources import locations
from playhead.runtime.sources.filters import STATUSES, RunFilter, age_in_ns
from playhead.runtime.sources.journals import Journals, seal_ended_runs
from playhead.runtime.sources.load import resolve
from playhead.runtime.sources.locations import BundleSource, RunSource, log_paths
from playhead.runtime.sources.refs import Logs
from playhead.runtime.sources.search import FoundRun, candidates, found_by_id
from playhead_exporter import log as signed_log
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import RunSummary
from playhead_exporter.log.journal.reader import live_runs
from playhead_exporter.log.storage.scratch import remove_abandoned_scratch

_NOT_ERASED = tuple(status for status in STATUSES if status != "erased")
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")


@dataclass(frozen=True)
class LogKeys:
    keys: tuple[str, ...]
    """The current verifier key of the log, and of each sibling that has a different one."""
    retired: tuple[str, ...] = ()
    untrusted: tuple[str, ...] = ()


def keys_of(log: Logs) -> LogKeys:
    """Return the logs' verifier keys, or the key that a log not yet created would use."""
    folders, own = log_paths(log), current_settings().signing_key
    if not folders[1:]:
        ready = signed_log.readiness(folders[0], own, try_writing=False)
        if ready.key and not ready.exists:
            return LogKeys((ready.key,))
    heads = [head for folder in folders for head in signed_log.Log.open(folder).heads()]
    untrusted = (
        head.key
        for head in heads
        if not signed_log.is_trusted(head.key, current_folder(), own, earlier=head.retired_keys)
    )
    return LogKeys(
        tuple(dict.fromkeys(head.key for head in heads)),
        tuple(dict.fromkeys(key for head in heads for key in head.retired_keys)),
        tuple(dict.fromkeys(untrusted)),
    )


def rotate(log: Path | None, to: Path | None) -> signed_log.Rotation:
    path = locations.log_path(log)
    seal_ended_runs(path)  # Only the log's current key can recover a journal.
    key, checkpoints = current_settings().signing_key, checkpoint_folder_for(path)
    done = signed_log.rotate(path, signing_key=key, to=to, checkpoints=checkpoints)
    _save_checkpoints(path)
    return done


def erase(log: Logs, run_ids: Sequence[str]) -> list[str]:
    """Erase these runs from every log that holds them, and return the ids that were erased."""
    erased: list[str] = []
    key = current_settings().signing_key
    remove_abandoned_scratch()
    for each in map(signed_log.Log.open, paths := log_paths(log)):
        held = run_ids
        if paths[1:]:
            unsealed = Journals(each)
            held = [run_id for run_id in run_ids if each.ids(run_id) or unsealed.holds(run_id)]
        erased += signed_log.erase(
            each.path, held, signing_key=key, checkpoints=checkpoint_folder_for(each.path)
        )
        _save_checkpoints(each.path)
    return list(dict.fromkeys(erased))


def _save_checkpoints(log: Path) -> None:
    if folder := checkpoint_folder_for(log):
        try:
            for head in signed_log.Log.open(log).heads():
                signed_log.save_checkpoint(folder, head.checkpoint)
        except PlayheadError as error:
            # The change has been made, so warn and let its report be printed.
            warnings.warn(f"No checkpoint of this change was kept. {error}", stacklevel=1)


@dataclass(frozen=True)
class Selection:
    """What `erase` chose."""

    runs: list[RunSummary]
    """The runs that meet every condition, newest first, and then their linked runs."""
    unsearched: list[str]
    """The ids of the runs whose pseudonyms could not be compared."""
    spared: list[str]
    """The ids of linked runs that are another user's or session's."""
    needed: list[str]
    """The ids of the start-up runs in `runs` without which other runs will not replay."""


def select_runs(
    log: Logs, refs: Sequence[str], older_than: str | None, wanted: RunFilter, *, linked: bool
) -> Selection:
    """Choose the runs to erase. With `linked`, their linked runs go too: they hold the same data.

    `older_than` alone adds none, since they go when they reach that age. A start-up run that is
    still needed is chosen only by its id or its text.
    """
    tags, texts = wanted.tags, wanted.texts
    if not (refs or tags or texts or older_than is not None):
        raise PlayheadError(
            "Name what to erase: a run, --user ID, --session ID, --older-than 90d, "
            "--tag NAME=VALUE or --text TEXT."
        )
    if not all(map(str.strip, texts)):
        raise PlayheadError("--text is empty, which every run would match. Give the text to erase.")
    before = None if older_than is None else time.time_ns() - age_in_ns(older_than, "--older-than")
    wanted = replace(wanted, statuses=_NOT_ERASED, thorough=True)
    for ref in filter(os.path.isfile, refs):
        raise PlayheadError(f"{ref} is a file, and only a log's runs can be erased. Delete it.")
    logs = list(map(signed_log.Log.open, log_paths(log)))
    sources = locations.open_sources(log)
    alive = {run_id for each in logs for run_id in live_runs(each.path)}
    found, unsearched = [], []
    for run in _candidates(sources, [resolve(ref, log) for ref in refs], wanted, before):
        if before is not None and not _ended_before(run, before, alive):
            continue
        if run.matches(wanted):
            found.append(run.summary)
        elif wanted.may_match_pseudonyms(run.summary) and _needs_another_key(run):
            unsearched.append(run.summary.id)
    identities = [tag for tag in tags if tag.name in IDENTITIES]
    family = Family(sources, identities, {run.id: run for run in found})
    if linked and (refs or tags or texts):
        is_whole = len(identities) == len(tags) and not (refs or texts or before is not None)
        family.add([run for run in found if refs or not run.is_startup], whole=is_whole)
    chosen = {run.id: run for run in family.runs.values() if run.status != "erased"}
    needed = needed_startups(chosen, alive, sources)
    kept = needed - {run.id for run in found if refs or texts}
    return Selection(
        [run for run in chosen.values() if run.id not in kept],
        [run_id for run_id in unsearched if run_id not in chosen],
        list(family.spared),
        sorted(needed - kept),
    )


def kept_copies(log: Logs, refs: Sequence[str], chosen: Sequence[RunSummary]) -> list[Path]:
    """Return the project's bundles that hold one of these runs or were derived from one."""
    ids = {run.id for run in chosen} | {resolve(ref, log) for ref in refs}
    here, found = current_folder(), []
    for file in _bundles_below(project_root(here) or here) if ids else ():
        with contextlib.suppress(PlayheadError):
            bundle = BundleSource(file)
            held = [bundle.read(run_id) for run_id in bundle.ids("")]
            if any(ids & {run.id, run.derived_from} for run in held):
                found.append(Path(os.path.relpath(file, here)))
    return found


def _candidates(
    sources: Sequence[RunSource], named: Sequence[str], wanted: RunFilter, before: int | None
) -> Iterator[FoundRun]:
    if not named:  # A run that ended before the cutoff also started before it.
        started = range(2**63 if before is None else before)
        return candidates(sources, replace(wanted, started=started))
    return (found_by_id(run_id, sources) for run_id in named)


def _needs_another_key(run: FoundRun) -> bool:
    """Whether a run holds pseudonyms that were made with a key that this process lacks."""
    stated = run.recording.root.attributes if run.recording else {}
    if semconv.RUN_PSEUDONYMS not in stated:
        return False
    pseudonym = existing_pseudonyms(current_settings())
    return pseudonym is None or key_id(pseudonym) != stated.get(semconv.RUN_PSEUDONYM_KEY_ID)


def _ended_before(run: FoundRun, before: int, alive: set[str]) -> bool:
    """Return whether a run ended before `before`. A crashed run ends at its last event."""
    if run.summary.id in alive or (run.summary.ended_ns or run.summary.started_ns) >= before:
        return False
    nodes = run.recording.nodes if run.summary.ended_ns is None and run.recording else ()
    return all((node.end_ns or node.start_ns) < before for node in nodes)


def _bundles_below(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(x for x in folders if x[0] != "." and x not in _SKIPPED_FOLDERS)
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(SUFFIX))
