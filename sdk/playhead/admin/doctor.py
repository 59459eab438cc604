"""The checks of `playhead doctor`: installed libraries, the log, the key and the backend."""

import contextlib
import importlib.util
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from playhead.recorder.spans.tracer import detected_resource
from playhead.runtime import hooks
from playhead.runtime.hook_table import Hook, all_hooks
from playhead.runtime.settings import Settings
from playhead.runtime.setup_errors import UNSUPPORTED, require_temporary_folder
from playhead.runtime.sources.locations import LogSource
from playhead_exporter import log as signed_log
from playhead_exporter.client.endpoint import endpoint_from
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.folder import require_writable
from playhead_exporter.log.keys import key_file, keys_folder
from playhead_exporter.redact import pseudonym_key
from playhead_exporter.system import IS_POSIX

_HTTP_CLIENTS = ("httpx", "httpx2", "urllib3", "botocore", "aiohttp", "http.client")
_IMPORT_SECONDS = 120
_RUNS_EXAMINED = 20


@dataclass(frozen=True)
class LibraryStatus:
    name: str
    version: str
    status: Literal["hooked", "disabled", "not hooked"]
    detail: str = ""


@dataclass(frozen=True)
class DoctorReport:
    libraries: tuple[LibraryStatus, ...]
    log: signed_log.Readiness
    backend: str | None
    """The endpoint that gets spans besides the log. It is not contacted."""
    problems: tuple[str, ...]
    """Everything that recording would warn about or raise, including `log.problem`."""
    unsupported: dict[str, list[str]]
    """What the newest runs used that cannot be replayed, each with the ids of those runs."""

    @property
    def healthy(self) -> bool:
        return not self.problems and all(x.status != "not hooked" for x in self.libraries)


def examine(settings: Settings) -> DoctorReport:
    """Run all the checks. This changes nothing, and creates neither a log nor a key."""
    found: dict[str, Hook] = {}
    for hook in all_hooks():
        if (hook.stubs or hook.switch in _HTTP_CLIENTS) and IS_POSIX and _is_installed(hook):
            found.setdefault(hook.switch, hook)
    with ThreadPoolExecutor(4) as pool:
        libraries = pool.map(lambda hook: _library(hook, settings), found.values())
    readiness = signed_log.Readiness(str(settings.log), exists=False, problem=UNSUPPORTED)
    if IS_POSIX:
        readiness = signed_log.readiness(settings.log, settings.signing_key)
    backend, problems = None, [readiness.problem] if readiness.problem else []
    with _collect_errors(problems):
        if settings.export and settings.tracer_provider is None:
            backend = str(endpoint_from(os.environ) or "") or None
    with _collect_errors(problems):
        if settings.pseudonym_key:
            pseudonym_key(settings.pseudonym_key)
        elif settings.redact and not key_file("pseudonym.key").exists():
            require_writable(keys_folder(), "Set XDG_CONFIG_HOME to a writable folder.")
    with _collect_errors(problems):
        if settings.checkpoints:
            require_writable(settings.checkpoints, "Give `checkpoints` a writable folder.")
    for check in detected_resource, require_temporary_folder:
        with _collect_errors(problems):
            check()
    return DoctorReport(
        tuple(filter(None, libraries)), readiness, backend, tuple(problems), _unsupported(settings)
    )


@contextlib.contextmanager
def _collect_errors(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except PlayheadError as error:
        problems.append(str(error))


def _unsupported(settings: Settings) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    with contextlib.suppress(PlayheadError):  # There is no log yet, or its problem is reported.
        log = LogSource(signed_log.Log.open(settings.log))
        for run in log.log.runs(_RUNS_EXAMINED):
            for what in () if run.status == "erased" else log.read(run.id).unsupported:
                found.setdefault(what, []).append(run.id)
    return found


def _is_installed(hook: Hook) -> bool:
    return importlib.util.find_spec(hook.module.partition(".")[0]) is not None


def _library(hook: Hook, settings: Settings) -> LibraryStatus | None:
    version = hooks.version_of(hook.module) or hooks.version_of(hook.module.partition(".")[0])
    if hook.switch in settings.disable:
        return LibraryStatus(hook.switch, version, "disabled")
    # Use a separate process, since importing one library can break or change another.
    command = [sys.executable, "-P", "-m", __name__, hook.switch]
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            timeout=_IMPORT_SECONDS,
        )
        is_that_library, problem = json.loads(done.stdout.splitlines()[-1])
    except (subprocess.TimeoutExpired, ValueError, IndexError):
        is_that_library, problem = True, "the process that imported it hung or crashed"
    if not (is_that_library or problem):
        return None
    return LibraryStatus(hook.switch, version, "not hooked" if problem else "hooked", problem)


def _try_hooking(switch: str) -> tuple[bool, str]:
    """Import and hook one library. Return whether it was found, and any problem."""
    hooks.install([hook.switch for hook in all_hooks() if hook.switch != switch])
    try:
        hooks.import_awaited_modules(switch)
    except Exception as error:
        return True, f"it cannot be imported ({type(error).__name__}: {error})"
    return switch in hooks.hooked_switches, hooks.incompatibilities.get(switch, "")


if __name__ == "__main__":
    print(f"\n{json.dumps(_try_hooking(sys.argv[1]))}")
