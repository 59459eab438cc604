"""`keep`: makes a run a recording in the project, with a test that replays it."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead.replay.reader import require_content
from playhead.runtime import exporting, keeping_files, keeping_names, settings, sources
from playhead.runtime.keeping_env import env_for
from playhead.runtime.keeping_program import NeedsCommand, Program, program_for
from playhead.runtime.keeping_source import identifier, source_of_test
from playhead.runtime.kept_options import FOLDER, SUFFIX, options_for
from playhead.runtime.places import Bundle, Place, SignedLog
from playhead.runtime.recording import current_settings
from playhead.runtime.refs import Logs
from playhead.runtime.replaying import require_hooks
from playhead_exporter import log as signed_log
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import trust
from playhead_exporter.redact import personal_data_in


@dataclass(frozen=True)
class Kept:
    id: str
    recording: Path
    test: Path
    written: tuple[Path, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _Copy:
    data: bytes
    signer: str | None
    received: bool


def keep(
    ref: str, name: str, log: Logs, command: Sequence[str], *, trusting: bool, force: bool
) -> Kept:
    """Nothing is written until all is known, and then all is or none."""
    if not name.strip():
        raise PlayheadError("NAME is empty. Name the incident, as in `playhead keep last refund`.")
    here = Path.cwd()
    root = keeping_names.project_root(here) or here
    stem = keeping_names.file_stem(name)
    path, test = root / FOLDER / (stem + SUFFIX), _test_file(root, stem)
    recording, place = sources.locate(ref, log)
    for run in (recording, *recording.linked):
        _require_replayable(run)
    copy = _copy_of(recording, place, log)
    keys = _listing(copy, here, root, trusting)

    project, tables = settings.project_table(path.parent)
    options_for(path)  # A wrong table would fail the test.
    before = tables.get("recordings", {}).get(stem, {})
    try:
        if not command:
            _require_trust(recording, copy, keys is not None)
        program = program_for(recording, command, root, here)
    except PlayheadError:
        if "command" not in before:
            raise
        program = Program(tuple(before["command"]))
    changes = _changes(
        program, env_for(recording, os.environ), here.relative_to(root), before, force
    )

    files = {path: copy.data, test: source_of_test(recording, stem).encode(), **(keys or {})}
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
        files[project] = keeping_files.with_options(project, stem, changes)
    keeping_files.write_all(files)
    warnings = [*program.warnings, *_warnings(recording, path), *_ignored_by_git(files, root)]
    if copy.signer is None:
        warnings.append(f"{path.name} is a span file. It is unsigned, so an edit would not show.")
    return Kept(recording.id, path, test, tuple(files), tuple(warnings))


def keep_recording(recording: Recording, log: Path, path: Path) -> list[str]:
    """Write a run that this user has just recorded to `path`. Gives the warnings."""
    copy, here = _copy_of(*sources.locate(recording.id, log), log), Path.cwd()
    keys = _listing(copy, here, keeping_names.project_root(here) or here, trusting=False)
    keeping_files.write_all({**(keys or {}), path: copy.data})
    return list(_warnings(recording, path))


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


def _copy_of(recording: Recording, place: Place | None, log: Logs) -> _Copy:
    """A bundle, unless the run is unsigned here: one would vouch for it."""
    own = current_settings().signing_key
    with tempfile.TemporaryDirectory(prefix="playhead-") as folder:
        file = Path(folder, "copy")
        if not isinstance(place, SignedLog | Bundle):
            exporting.save(recording, file)
            return _Copy(file.read_bytes(), None, received=False)
        exporting.write_bundle(recording, place, log, file)
        run = signed_log.read_bundle(file, signing_key=own)
        return _Copy(file.read_bytes(), run.signer, received=run.origin == "received")


def _listing(copy: _Copy, here: Path, root: Path, trusting: bool) -> dict[Path, bytes] | None:
    """The change to `playhead.keys`, if it needs one. None if the signer is not to be trusted."""
    if copy.signer is None:
        return None
    standing = trust.standing(copy.signer, here, root, current_settings().signing_key)
    if standing == "revoked":
        raise PlayheadError(
            f"The run was signed by {copy.signer}, which {trust.KEYS_FILE} revokes. Export it "
            "again under a newer key."
        )
    if standing == "listed":
        return {}
    if standing == "unknown" and not trusting:
        return None
    file = trust.keys_file(here, root)
    return {file: trust.with_key(file, copy.signer)}


def _require_trust(recording: Recording, copy: _Copy, signer_trusted: bool) -> None:
    """Only a run that a trusted key saw happen may say what to run."""
    if copy.signer is None:
        raise NeedsCommand(recording, "comes from a span file, which is unsigned")
    if copy.received:
        raise NeedsCommand(recording, "was received by `playhead collect`, not seen to happen")
    if not signer_trusted:
        raise PlayheadError(
            f"Run {recording.id[:12]} was signed by someone else: {copy.signer}. Pass --trust to "
            f"list that key in {trust.KEYS_FILE}, which lets all that it signs run commands here. "
            "Or name the program yourself: `playhead keep RUN NAME -- python app.py`."
        )


def _changes(
    program: Program, env: dict[str, str], folder: Path, before: dict[str, Any], force: bool
) -> dict[str, Any]:
    wanted = {
        "command": list(program.command) or None,
        "cwd": folder.as_posix() if folder.parts else None,
        "pythonpath": list(program.pythonpath) or None,
        "env": {**before.get("env", {}), **env} or None,
    }
    # What an earlier run of this name needed would mislead this one.
    return {k: v for k, v in wanted.items() if v != before.get(k) and (v is not None or force)}


def _warnings(recording: Recording, path: Path) -> Iterator[str]:
    runs = (recording, *recording.linked)
    if found := personal_data_in(list(map(_content, runs))):
        listed = ", ".join(f"{kind} ({count})" for kind, count in found.items())
        yield (
            f"{path.name} holds personal data: {listed}. Look at it with `playhead show` before "
            f"you commit it, or record again with redact={list(found)}."
        )
    for gap in dict.fromkeys(gap for run in runs for gap in run.gaps):
        yield f"The recording has a gap, so its replay may diverge: {gap}."


def _content(recording: Recording) -> list[Any]:
    stated = recording.root.attributes
    return [recording.tags, list(stated.get(semconv.RUN_COMMAND, ()))] + [
        [node.name, node.input_data, node.output_data, node.error_data]
        + [each.data for each in node.remarks]
        + [[each.path, each.text, each.entries] for each in node.files]
        + [dict(node.variables), node.stream.get("changed"), [each.text for each in node.printed]]
        + [value for draws in node.entropy if draws.source == "input" for value in draws.values]
        for node in recording.nodes
    ]


def _ignored_by_git(files: Iterable[Path], root: Path) -> Iterator[str]:
    command = ["git", "check-ignore", "--", *(os.path.relpath(each, root) for each in files)]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return
    for line in done.stdout.splitlines():
        yield f"git ignores {line}, and a clone needs it. Add it with `git add --force`."
