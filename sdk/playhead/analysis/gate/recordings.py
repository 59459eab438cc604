"""Finds the recordings in a folder, and builds the shell command that replays each one."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from playhead.analysis.gate.results import Row
from playhead.envelope.recording import Recording
from playhead.replayer.options import Options
from playhead.runtime.kept_recordings import SUFFIX, KeptOptions, options_for
from playhead.runtime.sources import groups
from playhead.runtime.sources.load import RecordingNotFoundError
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import count_main_runs, is_bundle
from playhead_exporter.otlp import is_span_file

_NO_SPANS = frozenset({".py", ".pyc", ".md", ".toml", ".keys", ".xml"})


@dataclass(frozen=True)
class KeptRecording:
    """A recording for the gate to replay, with the options that `playhead keep` saved for it."""

    name: str
    path: Path
    kept: KeptOptions
    start: Path
    """The folder that the gate was started in."""
    turn: Recording | None = None
    """The run to replay, if the file holds several."""

    def turns(self) -> list["KeptRecording"]:
        """Return one of these for each turn of a session, or else just this one."""
        try:
            group = groups.named(self.path) if _may_hold_several(self.path) else None
        except (PlayheadError, OSError):
            return [self]  # It is loaded again for its row, which reports the error.
        if group is None or not group.runs[1:]:
            return [self]
        width = len(str(len(group.turns)))
        return [
            replace(
                self,
                name=f"{self.name}#{place:0{width}}",
                kept=replace(self.kept, options=group.options_for(run, self.kept.options)),
                turn=run,
            )
            for place, run in enumerate(group.turns, 1)
        ]

    def shell_command(self, options: Options) -> str:
        """Return the `playhead replay` command that repeats a replay, when run in `start`."""
        folder, command = self.kept.folder, list(self.kept.command)
        if command[:1] == [sys.executable]:
            command[0] = _python()
        run = [self.turn.id[:12], "--log"] if self.turn else []
        words = ["playhead", "replay", *run, _relative(self.path, folder), *options.flags()]
        line = shlex.join([*words, "--", *command] if command else words)
        variables = dict(self.kept.env)
        if paths := [_relative(each, folder) for each in self.kept.pythonpath]:
            paths += filter(None, [variables.get("PYTHONPATH")])
            variables["PYTHONPATH"] = os.pathsep.join(paths)
        line = "".join(f"{name}={shlex.quote(text)} " for name, text in variables.items()) + line
        if folder != self.start:
            line = f"(cd {shlex.quote(_relative(folder, self.start))} && {line})"
        return line


def find(folder: Path, command: Sequence[str], app: str | None) -> Iterator[KeptRecording | Row]:
    """Yield a folder's recordings in name order. An unusable file yields a `Row` that says why."""
    if not folder.exists():
        raise RecordingNotFoundError(
            f"{folder} does not exist. Name the folder that `playhead keep` writes to, as in "
            "`playhead gate tests/recordings`."
        )
    start, top = Path.cwd(), Path(os.path.abspath(folder))
    for path in sorted(_files(top)) if top.is_dir() else [top]:
        name = (path.name if path == top else path.relative_to(top).as_posix()).removesuffix(SUFFIX)
        if path != top and not is_recording(path):
            yield Row(name, "skipped", f"It is not named *{SUFFIX}, and is no bundle or span file.")
            continue
        try:
            kept = options_for(path)
        except PlayheadError as error:
            yield Row(name, "broken", str(error))
            continue
        if command:  # Paths in a command from the command line are relative to `start`.
            kept = replace(kept, command=tuple(command), folder=start)
        if app:
            kept = replace(kept, options=replace(kept.options, app=app), folder=start)
        yield KeptRecording(name, path, kept, start)


def _may_hold_several(path: Path) -> bool:
    return not is_bundle(path) or count_main_runs(path) > 1


def _files(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error  # Skipping an unreadable folder could hide a failure.

    for folder, folders, names in os.walk(top, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(folder, name) for name in names):
            hidden = path.name.startswith(".")
            if path.suffix == SUFFIX or not (hidden or path.suffix in _NO_SPANS):
                yield path


def is_recording(path: Path) -> bool:
    """Return whether a file is a recording, by name or first bytes. A damaged one counts too."""
    return path.suffix == SUFFIX or is_bundle(path) or is_span_file(path)


def _python() -> str:
    """Return "python" if that is this interpreter, else its path, which is less portable."""
    on_path = shutil.which("python")
    same = on_path is not None and Path(on_path).parent == Path(sys.executable).parent
    return "python" if same else sys.executable


def _relative(path: Path, folder: Path) -> str:
    text = os.path.relpath(os.path.realpath(path), os.path.realpath(folder))
    return f"./{text}" if text.startswith("-") else text
