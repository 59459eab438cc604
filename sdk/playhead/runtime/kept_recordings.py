"""Finds the recordings committed to a project, and reads `[tool.playhead.recordings.NAME]`."""

import contextlib
import hashlib
import inspect
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from playhead.replayer.options import Options, as_strings
from playhead.runtime import placeholder_env
from playhead.runtime.api import replay
from playhead.runtime.settings import InvalidSettingError, project_table, unknown_name_message

FOLDER = Path("tests", "recordings")
SUFFIX = ".playhead"
PYTHON = re.compile(r"python[\d.]*t?(\.exe)?")

REPLAY_OPTIONS = tuple(n for n in inspect.signature(replay).parameters if n not in ("ref", "log"))
_LISTS = ("live", "fallback", "ignore", "faults", "skip", "allow_hosts", "allow_writes")
_KNOWN = (*REPLAY_OPTIONS, "command", "cwd", "pythonpath", "env")
_SAFE_NAME = re.compile(r"\w([\w.-]{0,118}\w)?", re.ASCII)
_WINDOWS_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@dataclass(frozen=True)
class KeptOptions:
    """How to replay one kept recording, according to `pyproject.toml`."""

    options: Options = field(default_factory=Options)
    command: tuple[str, ...] = ()
    """The command to run instead of the stored one, resolved in this Python environment."""
    folder: Path = field(default_factory=Path)
    """The working directory for the program: the `cwd` option, else the project's root."""
    pythonpath: tuple[Path, ...] = ()
    keyword_args: Mapping[str, Any] = field(default_factory=dict)
    """The replay options as `pyproject.toml` gives them, as keyword arguments of `replay()`."""
    env: Mapping[str, str] = field(default_factory=dict)

    @contextlib.contextmanager
    def with_env(self) -> Iterator[None]:
        """Apply `env` and `pythonpath` during the block, to this process and its children."""
        paths, variables, holder = list(map(str, self.pythonpath)), dict(self.env), object()
        if paths:
            inherited = variables.get("PYTHONPATH") or os.environ.get("PYTHONPATH")
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [*paths, inherited]))
        placeholder_env.hold(holder, variables)
        sys.path[:0] = paths
        try:
            yield
        finally:
            for each in set(paths) & set(sys.path):
                sys.path.remove(each)
            placeholder_env.release(holder)

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        """Apply `with_env()` and change the working directory to `folder` during the block."""
        with self.with_env(), contextlib.chdir(self.folder):
            yield


def options_for(recording: str | os.PathLike[str]) -> KeptOptions:
    """Return the options for a recording file, from the nearest `pyproject.toml` above it."""
    path = Path(os.path.abspath(recording))
    file, tables = project_table(path.parent)
    name = path.name.removesuffix(SUFFIX)
    table = _table(tables.get("recordings", {}), f"[tool.playhead.recordings] in {file}")
    origin = f"[tool.playhead.recordings.{name}] in {file}"
    given = {key.replace("-", "_"): v for key, v in _table(table.get(name, {}), origin).items()}
    for key in given.keys() - _KNOWN:
        raise InvalidSettingError(f"{origin} {unknown_name_message(key, _KNOWN, 'option')}.")
    try:
        command = _command(given.pop("command", None))
        folders = [file.parent / each for each in as_strings(given.pop("cwd", None), "cwd")]
        entries = as_strings(given.pop("pythonpath", None), "pythonpath")
        env = _env(given.pop("env", {}))
        options = options_of(given)
        if len(folders) > 1 or not all(map(os.path.isdir, folders)):
            raise ValueError("cwd must name one folder, relative to that file.")
    except (TypeError, ValueError) as error:
        raise InvalidSettingError(f"{origin} is wrong: {error}") from None
    if path.parent.parts[-2:] == FOLDER.parts:
        folders.append(path.parents[2])
    folder = next(iter(folders), file.parent.absolute())
    pythonpath = tuple(file.parent / each for each in entries)
    return KeptOptions(options, in_this_environment(command), folder, pythonpath, given, env)


def options_of(keywords: Mapping[str, Any]) -> Options:
    """Validate keyword arguments of `replay()`, and return them as `Options`."""
    given: dict[str, Any] = {
        name: as_strings(value, name) if name in _LISTS else value
        for name, value in keywords.items()
        if value is not None
    }
    return Options(**given)


def in_this_environment(command: Sequence[str]) -> tuple[str, ...]:
    """Return the command with its program taken from this Python environment, if it is there.

    Running `.venv/bin/pytest` activates no environment, so the `python` on PATH may be another one.
    """
    if not command or os.path.dirname(command[0]):
        return tuple(command)
    if PYTHON.fullmatch(command[0]):
        return sys.executable, *command[1:]
    return shutil.which(command[0], path=sysconfig.get_path("scripts")) or command[0], *command[1:]


def _table(value: Any, origin: str) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise InvalidSettingError(f"{origin} must be a table, not {value!r}.")
    return value


def _env(value: Any) -> dict[str, str]:
    if not isinstance(value, dict) or not all(
        re.fullmatch(r"\w+", name) and isinstance(text, str) and "\0" not in text
        for name, text in value.items()
    ):
        raise TypeError('env is a table of strings, as in { OPENAI_MODEL = "gpt-4o" }.')
    return value


def _command(value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    if not (isinstance(value, list) and value and all(isinstance(word, str) for word in value)):
        raise TypeError(f'command is a list of words, as in ["python", "app.py"], not {value!r}.')
    return tuple(value)


def project_root(start: Path) -> Path | None:
    """Return the nearest folder with a `pyproject.toml` or `.git`, never going up to `~`."""
    for folder in (start, *start.parents):
        if folder != start and str(folder) == os.path.expanduser("~"):
            break
        if os.path.isfile(folder / "pyproject.toml") or os.path.exists(folder / ".git"):
            return folder
    return None


def file_stem(name: str) -> str:
    """Return a portable file name. An unsafe name is cleaned, and gets a hash to stay unique."""
    name = name.removesuffix(SUFFIX)
    if _SAFE_NAME.fullmatch(name) and not _WINDOWS_RESERVED.fullmatch(name):
        return name
    readable = re.sub(r"[^\w.]+|\.\.+", "-", name, flags=re.ASCII)[:80].strip(".-")
    mark = hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()[:10]
    return f"{readable}-{mark}" if readable and not _WINDOWS_RESERVED.fullmatch(readable) else mark
