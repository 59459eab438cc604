"""The attributes of a run's root that describe the program: its entry point, build and versions."""

from __future__ import annotations

import platform
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.decorators import entry_point
from playhead.boundary.scope import NULL_SCOPE, Call, ProcessState, inside
from playhead.envelope import values
from playhead.recorder.constants import HASH_SEED, VERSION

_LIBRARIES = (
    *("aiohttp", "anthropic", "botocore", "google.genai", "httpx", "httpx2", "openai"),
    *("requests", "urllib3"),
)


def of_root(call: Call) -> dict[str, Any]:
    """Return the attributes that tell a replay how to start the run again."""
    if call.tags is not None:
        return {semconv.RUN_ROOT: "block"}
    return {semconv.RUN_ROOT: "function", **_entry_point(call.function)}


def of_process(build_id: str | None) -> dict[str, Any]:
    """Return the attributes that describe this process: its versions, hooks and hash seed."""
    versions = {"python": platform.python_version(), "playhead": VERSION}
    for name in _LIBRARIES:
        version = getattr(sys.modules.get(name), "__dict__", {}).get("__version__")
        if isinstance(version, str):
            versions[name] = version
    facts = {
        semconv.RUN_VERSIONS: values.dumps(versions | ProcessState.integrations),
        semconv.RUN_INTEGRATIONS: tuple(ProcessState.integrations) or None,
        semconv.RUN_MISFITS: tuple(
            why for hook, why in ProcessState.incompatible_hooks.items() if hook != "guard"
        )
        or None,
        semconv.RUN_BUILD_ID: build_id,
        semconv.RUN_HASH_SEED: hash_seed(),
        semconv.RUN_APPLICATION: callers.application_packages() or None,
    }
    return {key: value for key, value in facts.items() if value is not None}


def hash_seed() -> int | None:
    """Return this process's `PYTHONHASHSEED`, or None if string hashes are random."""
    if not sys.flags.hash_randomization:
        return 0
    return None if sys.flags.ignore_environment else HASH_SEED


@cache
def git_build_id() -> str | None:
    """Return the current folder's git commit, with `-dirty` if tracked files have changed."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        with inside(NULL_SCOPE):
            done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=3)
    except (OSError, subprocess.SubprocessError):
        return None
    lines = done.stdout.decode(errors="replace").splitlines()
    commit = next((line.split()[-1] for line in lines if line.startswith("# branch.oid")), None)
    if commit is None or commit == "(initial)":
        return None
    return commit + ("" if all(line.startswith("#") for line in lines) else "-dirty")


def _entry_point(function: Callable[..., Any] | None) -> dict[str, str]:
    if (entry := entry_point(function)) is None:
        return {}
    facts = {semconv.RUN_ENTRY_POINT: entry}
    if function.__module__ in ("__main__", "__mp_main__"):
        script = vars(sys.modules[function.__module__])
        if script.get("__spec__") is None and (file := script.get("__file__")):
            facts[semconv.RUN_ENTRY_FILE] = callers.short_path(file)
    return facts
