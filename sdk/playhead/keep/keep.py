"""Saves a run or a session as a recording in the project, with a test that replays it."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from playhead.envelope.recording import Recording
from playhead.envelope.truncate import with_counts
from playhead.keep.files import with_options, write_all
from playhead.keep.program import ProgramOptions, env_for, program_for, shared_by
from playhead.keep.staged_recording import StagedRecording, stage
from playhead.keep.template import identifier, source_of_test
from playhead.keep.trial_replay import check_replays
from playhead.keep.trusted_keys import key_changes_for, require_trust
from playhead.replayer.reader import require_content
from playhead.runtime import kept_recordings, settings
from playhead.runtime.kept_recordings import FOLDER, SUFFIX, in_this_environment, options_for
from playhead.runtime.replay_session import require_hooks
from playhead.runtime.sources import groups
from playhead.runtime.sources.groups import RunGroup
from playhead.runtime.sources.locations import required_keys
from playhead.runtime.sources.refs import Logs
from playhead_exporter.errors import PlayheadError
from playhead_exporter.redact import Rules


@dataclass(frozen=True)
class KeepResult:
    ids: tuple[str, ...]
    """The id of the kept run, or of each turn."""
    derived_from: str | None
    replaced: Mapping[str, int]
    """How many values of each kind of personal data became pseudonyms."""
    recording: Path
    test: Path
    written: tuple[Path, ...]
    warnings: tuple[str, ...]


def keep_runs(
    group: RunGroup,
    name: str,
    log: Logs,
    command: Sequence[str],
    *,
    app: str | None,
    redact: Rules | None,
    trusting: bool,
    force: bool,
) -> KeepResult:
    """Write a group's turns as one recording and one test called `name`. Writes all or nothing.

    `redact` adds to the built-in kinds of personal data, and None keeps the run unredacted.
    `trusting` allows adding other people's keys to `playhead.keys`. `app` is as for `replay()`.
    """
    if not name.strip():
        raise PlayheadError("NAME is empty. Name the incident, as in `playhead keep last refund`.")
    here = Path.cwd()
    root = kept_recordings.project_root(here) or here
    stem = kept_recordings.file_stem(name)
    path, test = root / FOLDER / (stem + SUFFIX), _test_file(root, stem)
    group = replace(group, runs=group.turns)
    for run in group.all_runs:
        _require_replayable(run)
    copy = stage(group, log, command, redact)
    source, recording = group.joined(), copy.group.joined()
    turns = list(zip(group.runs, copy.group.runs, strict=True))
    key_changes = key_changes_for(source, recording, here, root, trusting=trusting)

    project, tables = settings.project_table(path.parent)
    options = options_for(path)  # Raises for an invalid table, which would fail the test.
    before = tables.get("recordings", {}).get(stem, {})
    app = app or (None if force else before.get("app"))
    try:
        for turn in turns:
            if not (app if turn[0].is_inbound else command):
                require_trust(*turn, key_changes)
        runs = copy.group.runs
        program = shared_by([program_for(x, copy.command, app, root, here) for x in runs])
    except PlayheadError:
        if "command" not in before:
            raise
        program = ProgramOptions(tuple(before["command"]))
    env = env_for(recording, os.environ)
    changes = _option_changes(program, app, env, here.relative_to(root), before, force)

    code = source_of_test(copy.group.runs, stem)
    files = {path: copy.data, test: code.encode(), **key_changes.files}
    if path.is_file() and path.read_bytes() == copy.data:
        del files[path]
    taken = [str(each) for each in (path, test) if each in files and os.path.lexists(each)]
    taken += [f"{key} for {stem} in {project}" for key in changes if key in before]
    if taken and not force:
        raise PlayheadError(
            f"Nothing was kept, since there is already {' and '.join(taken)}. Choose another NAME, "
            "or pass --force to overwrite."
        )
    if changes:
        project = root / "pyproject.toml"
        files[project] = with_options(project, stem, changes)
    warnings = [*program.warnings, *key_changes.warnings, *_warnings(copy, path)]
    if copy.replaced:
        after = {**before, **changes}
        options = replace(
            options,
            options=replace(options.options, app=app),
            command=in_this_environment(after.get("command") or ()),
            pythonpath=tuple(root / each for each in program.pythonpath) or options.pythonpath,
            env=after.get("env") or {},
        )
        trusted = bool(required_keys(recording)) and not key_changes.untrusted_keys
        original = command or (() if trusted else options.command)
        for real, derived in turns:
            own = replace(options, options=copy.group.options_for(derived, options.options))
            if failures := check_replays(derived, own, real, original, trusted=trusted):
                warnings += failures
                break
    write_all(files)
    warnings += _ignored_by_git(files, root)
    if recording.signer is None:
        warnings.append(f"{path.name} is a span file. It is unsigned, so an edit would not show.")
    written = path, test, tuple(files)
    ids = tuple(run.id for run in copy.group.runs)
    return KeepResult(ids, recording.derived_from, copy.replaced, *written, tuple(warnings))


def keep_recording(recording: Recording, log: Path, path: Path) -> list[str]:
    """Write a run that this user has just recorded to `path`, unchanged. Return any warnings."""
    copy, here = stage(groups.named(recording.id, log), log), Path.cwd()
    root = kept_recordings.project_root(here) or here
    (kept,) = copy.group.runs
    key_changes = key_changes_for(kept, kept, here, root, trusting=False)
    write_all({**key_changes.files, path: copy.data})
    return list(_warnings(copy, path))


def _test_file(root: Path, stem: str) -> Path:
    file = root / "tests" / f"{identifier(stem)}.py"
    # Outside of packages, pytest refuses two test files of one name.
    twins = [root / file.name, *file.parent.glob(f"*/**/{file.name}")]
    if not file.exists() and any(map(os.path.exists, twins)):
        return file.with_stem(f"{file.stem}_kept")
    return file


def _require_replayable(recording: Recording) -> None:
    require_content(recording)
    require_hooks(recording, ())
    if recording.status == "incomplete" and not recording.unfinished:
        raise PlayheadError(
            f"Run {recording.id[:12]} lacks some of its nodes, so no test could replay it. "
            "`playhead show` says what it has."
        )


def _option_changes(
    program: ProgramOptions,
    app: str | None,
    env: dict[str, str],
    folder: Path,
    before: dict[str, Any],
    force: bool,
) -> dict[str, Any]:
    """Return the changes to `before`, the recording's options in `pyproject.toml`. None removes."""
    wanted = {
        "command": list(program.command) or None,
        "app": app,
        "cwd": folder.as_posix() if folder.parts else None,
        "pythonpath": list(program.pythonpath) or None,
        "env": {**before.get("env", {}), **env} or None,
    }
    # With `force`, remove options left over from an earlier run of this name.
    return {k: v for k, v in wanted.items() if v != before.get(k) and (v is not None or force)}


def _warnings(copy: StagedRecording, path: Path) -> Iterator[str]:
    if copy.remaining:
        yield (
            f"{path.name} holds personal data: {with_counts(copy.remaining)}. Look at it with "
            "`playhead show` before you commit it, or record again with "
            f"redact={list(copy.remaining)}."
        )
    for gap in dict.fromkeys(gap for run in copy.group.all_runs for gap in run.gaps):
        yield f"The recording has a gap, so its replay may diverge: {gap}."


def _ignored_by_git(files: Iterable[Path], root: Path) -> Iterator[str]:
    command = ["git", "check-ignore", "--", *(os.path.relpath(each, root) for each in files)]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return
    for line in done.stdout.splitlines():
        yield f"git ignores {line}, and a clone needs it. Add it with `git add --force`."
