"""Works out, without running it, how a clone of the project can run a recording's program."""

import ast
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead.envelope.values.opaque import opaque_types
from playhead.process import launch
from playhead.runtime.kept_recordings import PYTHON
from playhead_exporter.errors import PlayheadError
from playhead_exporter.redact import Redactor

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__", "build", "dist")


class CommandRequiredError(PlayheadError):
    """The run cannot be kept unless the user names the command that made it."""

    def __init__(self, recording: Recording, cause: str) -> None:
        super().__init__(
            f"Run {recording.id[:12]} {cause}, so its test needs a command. Name the program that "
            "made the run: `playhead keep RUN NAME -- python app.py`."
        )


@dataclass(frozen=True)
class ProgramOptions:
    """The options that a kept recording needs in order to run, and warnings about them."""

    command: tuple[str, ...] = ()
    pythonpath: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def program_for(
    recording: Recording, given: Sequence[str], app: str | None, root: Path, here: Path
) -> ProgramOptions:
    """Return how to run a recording, with the user's command `given` or else what it stores."""
    stored = tuple(recording.root.attributes.get(semconv.RUN_COMMAND, ()))
    if recording.is_inbound:
        if given or not (app or semconv.RUN_ENTRY_POINT in recording.root.attributes):
            raise PlayheadError(
                f"Run {recording.id[:12]} is a {recording.form}, which its test hands to the "
                "application. Name that with `--app MODULE:NAME`, and give no command."
            )
        if app:
            return ProgramOptions((), _project_pythonpath(root))
    if not (given or stored):
        return _entry_point(recording, root, here)
    command = _portable(given or stored, root, here)
    hidden = tuple(Redactor().command(command))
    warnings = [] if hidden == command else ["A credential in the command is stored as a marker."]
    script = launch.python_target(command)
    if script.endswith(".py") and not _is_in(root, here / script):
        warnings.append(f"{script} is no file of this project, so a clone cannot run the test.")
    needed = hidden if given or hidden != stored else ()
    return ProgramOptions(needed, _project_pythonpath(root), tuple(warnings))


def shared_by(programs: Sequence[ProgramOptions]) -> ProgramOptions:
    """Return the options for a test of several turns. If commands differ, each turn has its own."""
    command, *others = dict.fromkeys(each.command for each in programs)
    pythonpath = dict.fromkeys(folder for each in programs for folder in each.pythonpath)
    warnings = dict.fromkeys(warning for each in programs for warning in each.warnings)
    own = ["The turns run their stored commands, which name paths of this machine."] * bool(others)
    return ProgramOptions(() if others else command, tuple(pythonpath), (*warnings, *own))


def _portable(command: Sequence[str], root: Path, here: Path) -> tuple[str, ...]:
    """Return the command with the paths of its program and script made valid in any clone."""
    program, script = Path(command[0]), launch.python_target(command)
    words = list(command)
    if PYTHON.fullmatch(program.name):
        words[0] = program.name if program.name == command[0] else "python"
    elif os.path.abspath(program.parent) == sysconfig.get_path("scripts"):
        words[0] = program.name
    elif program.is_absolute() and _is_in(root, program):
        words[0] = os.path.join(".", os.path.relpath(program, here))
    if os.path.isabs(script) and script in words and _is_in(root, Path(script)):
        words[words.index(script)] = os.path.relpath(script, here)
    return tuple(words)


def _project_pythonpath(root: Path) -> tuple[str, ...]:
    """Return the project's own folders on PYTHONPATH, which would not be set in a clone."""
    entries = os.getenv("PYTHONPATH", "").split(os.pathsep)
    folders = [Path(each).resolve() for each in entries if each]
    return tuple(str(each.relative_to(root)) for each in folders if each.is_relative_to(root))


def _entry_point(recording: Recording, root: Path, here: Path) -> ProgramOptions:
    stated = recording.root.attributes
    entry = stated.get(semconv.RUN_ENTRY_POINT)
    if not isinstance(entry, str):
        is_block = stated.get(semconv.RUN_ROOT) == "block"
        cause = "is a run() block" if is_block else "has no entry point"
        raise CommandRequiredError(recording, cause)
    module, _, name = entry.partition(":")
    if "<" in name:
        raise CommandRequiredError(recording, f"began with {entry}, which cannot be imported")
    pythonpath = _project_pythonpath(root)
    if script := stated.get(semconv.RUN_ENTRY_FILE):
        file = here / script if _is_in(root, here / script) else None
        if file is not None and os.path.isabs(script):
            cause = f"names its script by this machine's path, {script}"
            raise CommandRequiredError(recording, cause)
    else:
        places = [here, *(root / each for each in pythonpath)]
        installed = [Path(each) for each in sys.path[1:] if each]
        file = next(_modules(module, [*places, *installed]), None)
        # The folder of the script that was started was on `sys.path` too.
        if file is None and len(found := _folders_with(module, root)) == 1:
            file = next(_modules(module, found))
            pythonpath += (str(found[0].relative_to(root)),)
    if file is None:
        warning = (
            f"{script or module} was not found in this project. The test needs it for {entry}."
        )
        return ProgramOptions((), pythonpath, (warning,))
    if not recording.is_inbound and (problem := _why_not_callable(recording, file, name)):
        raise CommandRequiredError(recording, f"began with {entry}, {problem}")
    return ProgramOptions((), pythonpath)


def _is_in(root: Path, file: Path) -> bool:
    return os.path.isfile(file) and file.resolve().is_relative_to(root)


def _modules(name: str, folders: Sequence[Path]) -> Iterator[Path]:
    stem = name.replace(".", "/")
    files = (folder / each for folder in folders for each in (f"{stem}.py", f"{stem}/__init__.py"))
    return filter(os.path.isfile, files)


def _folders_with(module: str, root: Path) -> list[Path]:
    found = []
    for folder, below, files in os.walk(root):
        below[:] = [each for each in below if each[0] != "." and each not in _SKIPPED_FOLDERS]
        if "pyvenv.cfg" in files:
            below.clear()
        elif any(_modules(module, [Path(folder)])):
            found.append(Path(folder))
    return found


def _why_not_callable(recording: Recording, file: Path, name: str) -> str | None:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None  # The test will report the error.
    found: ast.Module | ast.ClassDef | _Function | None = tree
    for part in name.split("."):
        named = (each for each in getattr(found, "body", ()) if getattr(each, "name", "") == part)
        found = next(named, None)
    if not isinstance(found, _Function):
        return None
    if _is_called_on_import(tree, found.name):
        return 'which its module calls outside of `if __name__ == "__main__"`'
    positional = [*found.args.posonlyargs, *found.args.args]
    needed = positional[: len(positional) - len(found.args.defaults)]
    if any(ast.unparse(each) == "classmethod" for each in found.decorator_list):
        needed = needed[1:]
    keywords = zip(found.args.kwonlyargs, found.args.kw_defaults, strict=True)
    needed += [each for each, default in keywords if default is None]
    stored = recording.root.arguments_data
    for argument in needed if isinstance(stored, dict) and "$type" not in stored else ():
        if argument.arg not in stored or opaque_types(stored[argument.arg]):
            return f"whose argument {argument.arg} the recording does not hold"
    return None


def _is_called_on_import(node: ast.AST, name: str) -> bool:
    if isinstance(node, _Function | ast.Lambda):
        return False
    if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
        return False
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == name:
        return True
    return any(_is_called_on_import(each, name) for each in ast.iter_child_nodes(node))


def env_for(recording: Recording, variables: Mapping[str, str]) -> dict[str, str]:
    """Return those of `variables` that name the recorded models, endpoints and API versions.

    The test sets them. Only values that the recording holds are returned, so nothing is disclosed.
    """
    nodes = [node for run in (recording, *recording.linked) for node in run.nodes]
    calls = [node for node in nodes if node.kind == "llm"]
    models = {call.attributes.get(semconv.GEN_AI_REQUEST_MODEL) for call in calls}
    hosts = {call.attributes.get(semconv.SERVER_ADDRESS) for call in calls}
    requests = [call.input_data for call in calls if isinstance(call.input_data, dict)]

    def counts(name: str, value: str) -> bool:
        if "MODEL" in name or "DEPLOYMENT" in name:
            return value in models
        if name.endswith("_API_VERSION"):
            return any(value in str(each.get("query")) for each in requests)
        if not name.endswith(("_BASE_URL", "_API_BASE", "_ENDPOINT")):
            return False
        url = urlsplit(value)
        path = url.path.rstrip("/")
        # Replay ignores a model's host, so a default path needs no variable. Azure has no default.
        if path in ("", "/v1") and not name.startswith("AZURE_"):
            return False
        used = any(str(each.get("path")).startswith(path) for each in requests)
        return used and url.hostname in hosts and not (url.query or url.fragment or "@" in value)

    def is_kept(name: str, value: str) -> bool:
        try:
            return bool(value) and counts(name, value) and Redactor().text(value) == value
        except ValueError:  # Not a URL.
            return False

    return {name: value for name, value in sorted(variables.items()) if is_kept(name, value)}
