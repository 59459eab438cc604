"""Sets environment variables, such as placeholder API keys, while a replay is under way."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from playhead.recorder.lock import process_lock
from playhead.replayer.network.api_keys import AWS, PLACEHOLDER, PROVIDERS

_ASSIGNED = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*[\"']?[^\s\"'#]", re.M)

_holders: dict[str, list[tuple[object, str]]] = {}
_originals: dict[str, str | None] = {}


def placeholder_keys(aws_region: str | None) -> dict[str, str]:
    """Return placeholders for the API keys that are not set, and a region for AWS if it has none.

    Clients cannot be created without these, although no request will reach a provider.
    """
    keys = {
        provider.key: PLACEHOLDER
        for provider in PROVIDERS
        if not any(map(_is_set, (provider.key, *provider.alternatives, *provider.keyless_modes)))
    }
    if AWS.key in keys:
        keys["AWS_SECRET_ACCESS_KEY"] = PLACEHOLDER
    if not _is_set("AWS_DEFAULT_REGION"):
        keys["AWS_DEFAULT_REGION"] = aws_region or os.environ.get("AWS_REGION") or "us-east-1"
    return keys


def names_in_dotenv() -> set[str]:
    """Return the names of the variables that the nearest `.env` file sets.

    A replay with a live model gives these no placeholder, since dotenv would not overwrite it.
    """
    with contextlib.suppress(OSError):
        for folder in (here := Path.cwd(), *here.parents):
            if (folder / ".env").is_file():
                return set(_ASSIGNED.findall((folder / ".env").read_text(errors="replace")))
    return set()


def hold(holder: object, variables: Mapping[str, str]) -> None:
    """Set variables until `release(holder)`. Holders may overlap, and release in any order."""
    with process_lock():
        for name, value in variables.items():
            _originals.setdefault(name, os.environ.get(name))
            _holders.setdefault(name, []).append((holder, value))
            os.environ[name] = value


def release(holder: object) -> None:
    """Undo `hold`. A variable that the program has changed since keeps its new value."""
    with process_lock():
        for name, held in list(_holders.items()):
            ours = os.environ.get(name) == held[-1][1]
            held[:] = [each for each in held if each[0] is not holder]
            value = held[-1][1] if held else _originals.pop(name)
            if not held:
                del _holders[name]
            if ours:
                os.environ.pop(name) if value is None else os.environ.update({name: value})


def _is_set(name: str) -> bool:
    """Return whether the user set an environment variable. One that `hold` set does not count."""
    return bool(_originals[name] if name in _originals else os.environ.get(name))
