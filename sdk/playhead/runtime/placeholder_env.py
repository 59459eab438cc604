"""Environment variables that hold while any replay is under way."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from playhead.recorder.lock import process_lock
from playhead.replayer.network.api_keys import PLACEHOLDER

# Clients refuse to be built without these, though no request will reach a provider.
_KEYS = (
    ("OPENAI_API_KEY",),
    ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"),
)
_AWS_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK")
_ASSIGNED = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*[\"']?[^\s\"'#]", re.M)

_holders: dict[str, list[tuple[object, str]]] = {}
_before: dict[str, str | None] = {}


def placeholder_keys(aws_region: str | None) -> dict[str, str]:
    """Stand-ins for the API keys that are not set."""
    keys = {names[0]: PLACEHOLDER for names in _KEYS if not any(map(_is_set, names))}
    if not any(map(_is_set, _AWS_CREDENTIALS)):
        keys |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), PLACEHOLDER)
    if not _is_set("AWS_DEFAULT_REGION"):
        keys["AWS_DEFAULT_REGION"] = aws_region or os.environ.get("AWS_REGION") or "us-east-1"
    return keys


def in_dotenv() -> set[str]:
    """The names that the nearest `.env` sets. Its loader would not replace a placeholder."""
    with contextlib.suppress(OSError):
        for folder in (here := Path.cwd(), *here.parents):
            if (folder / ".env").is_file():
                return set(_ASSIGNED.findall((folder / ".env").read_text(errors="replace")))
    return set()


def hold(holder: object, variables: Mapping[str, str]) -> None:
    """Replays may overlap, and end in any order."""
    with process_lock():
        for name, value in variables.items():
            _before.setdefault(name, os.environ.get(name))
            _holders.setdefault(name, []).append((holder, value))
            os.environ[name] = value


def release(holder: object) -> None:
    with process_lock():
        for name, held in list(_holders.items()):
            ours = os.environ.get(name) == held[-1][1]
            held[:] = [each for each in held if each[0] is not holder]
            value = held[-1][1] if held else _before.pop(name)
            if not held:
                del _holders[name]
            if ours:
                os.environ.pop(name) if value is None else os.environ.update({name: value})


def _is_set(name: str) -> bool:
    return bool(_before[name] if name in _before else os.environ.get(name))
