"""Runs a command so that its Python loads Playhead at startup, and parses Python command lines."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import metadata
from itertools import pairwise
from typing import Any

from playhead.recorder.open_node import PARENT_VARIABLE
from playhead.runtime import ipc
from playhead.runtime.ipc import IpcDirectory
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.storage.scratch import scratch_folder

_PYTHON = re.compile(r"python[\d.]*t?w?(\.exe)?")
_TARGET = re.compile(r"([^\W\d][\w.]*)(?::[^\W\d].*)?")
# Each program, with the argument that makes it a server, if it needs one.
_SERVERS: dict[str, str | None] = {
    **dict.fromkeys(("uvicorn", "gunicorn", "hypercorn", "granian", "daphne", "waitress-serve")),
    **dict.fromkeys(("fastapi", "rqworker")),
    "flask": "run",
    "manage.py": "runserver",
    "django-admin": "runserver",
    "celery": "worker",
    "rq": "worker",
}

Variables = Mapping[str, str]
Launch = Callable[[Sequence[str], IpcDirectory, Variables, int | None], int]
"""The signature of `launch`, for callers that start the command in another way."""


@contextlib.contextmanager
def new_ipc_directory() -> Iterator[IpcDirectory]:
    with scratch_folder() as folder:
        yield IpcDirectory(folder)


def launch(
    command: Sequence[str], ipc_dir: IpcDirectory, variables: Variables, stdout: int | None = None
) -> int:
    """Run a command under Playhead. Return its exit status, or minus the signal that killed it."""
    return run(command, environment_for(command, ipc_dir, variables), stdout)


def environment_for(
    command: Sequence[str], ipc_dir: IpcDirectory, variables: Variables
) -> dict[str, str]:
    """Return the environment that makes the command's Python load Playhead at startup."""
    for flag in set(_python_arguments(command)[0]) & set("IES"):
        raise PlayheadError(
            f"With -{flag}, Python would not load Playhead as it starts. Leave that flag out."
        )
    path = os.pathsep.join(filter(None, [ipc.STARTUP, os.environ.get("PYTHONPATH")]))
    return {
        # The command is an independent run, even if a run or a replay started it.
        **{k: v for k, v in os.environ.items() if k not in (PARENT_VARIABLE, "PLAYHEAD_IN_REPLAY")},
        **variables,
        ipc.VARIABLE: str(ipc_dir.folder),
        "PYTHONPATH": path,
    }


def run(command: Sequence[str], environment: Variables, stdout: int | None = None) -> int:
    """Run any command, forwarding signals to it. Return its status as `launch` does."""
    try:
        process = subprocess.Popen(command, env=environment, stdout=stdout, close_fds=False)
    except OSError as error:
        raise start_error(command, error.strerror) from None

    def forward(number: int, _: Any) -> None:
        # A terminal has already sent its Ctrl-C to the whole group.
        if number != signal.SIGINT or not _in_foreground():
            process.send_signal(number)

    names = ("SIGINT", "SIGTERM", "SIGHUP")
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = {number: signal.signal(number, forward) for number in numbers}
    try:
        return process.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def start_error(command: Sequence[str], cause: str | None) -> PlayheadError:
    return PlayheadError(
        f"The command {command[0]!r} cannot be started: {cause}. Name a program after `--`, as in "
        "`-- python app.py`."
    )


def python_target(command: Sequence[str]) -> str:
    """Return the script, module or code that the command passes directly to Python, or ""."""
    return _python_arguments(command)[2]


def program_name(command: Sequence[str]) -> str:
    """Return the name for a run of this command: its script, module or program."""
    _, kind, target = _python_arguments(command)
    return target if kind == "-m" else os.path.basename(target if kind == "script" else command[0])


def is_server(command: Sequence[str]) -> bool:
    """Return whether the command starts a well-known web server or job worker."""
    name = program_name(command)
    return name in _SERVERS and (_SERVERS[name] is None or _SERVERS[name] in command)


def application_of(command: Sequence[str], *, is_service: bool = False) -> list[str]:
    """Return the module behind `-m` or a console script, which counts as application code.

    For a service that a server runs, it is the module that the server is told to load.
    """
    if is_service and is_server(command):
        named = (word for flag, word in pairwise(command) if flag in ("-A", "--app") or ":" in word)
        return [found[1] for found in map(_TARGET.fullmatch, named) if found]
    _, kind, target = _python_arguments(command)
    if kind == "-m":
        return [target]
    scripts = metadata.entry_points(group="console_scripts", name=os.path.basename(command[0]))
    return [script.module for script in scripts]


def attach_failure_message(ipc_dir: IpcDirectory) -> str:
    file = ipc_dir.folder / "failure"  # `sitecustomize.py` writes it.
    reported = file.read_text() if file.exists() else None
    cause = reported or "The command started no Python process that reads PYTHONPATH"
    return f"{cause}. Install Playhead in the environment that the command runs in."


def _python_arguments(command: Sequence[str]) -> tuple[str, str, str]:
    """Return Python's one-letter flags, the kind of target (`-m`, `-c`, `script`) and its name."""
    flags, words = "", iter(command[1:])
    if _PYTHON.fullmatch(os.path.basename(command[0])):
        for word in words:
            if not word.startswith("-"):
                return flags, "script", word
            if found := re.fullmatch(r"-([a-zA-Z]*?)([cmWX])(.*)", word, re.S):
                flags, value = flags + found[1], found[3] or next(words, "")
                if found[2] in "cm":
                    return flags, f"-{found[2]}", value
            elif not word.startswith("--"):
                flags += word[1:]
    return flags, "", ""


def _in_foreground() -> bool:
    try:
        with open("/dev/tty") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except (OSError, AttributeError):
        return False
