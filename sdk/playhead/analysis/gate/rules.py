"""The gate's thresholds and limits, from flags or else from `[tool.playhead.gate]`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playhead.runtime import settings
from playhead.runtime.settings import InvalidSettingError

_SHARE = "a number from 0 to 1", lambda value: type(value) in (int, float) and 0 <= value <= 1
_ALLOWED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "min_score": _SHARE,
    "min_coverage": _SHARE,
    "baseline": ("a path", lambda value: isinstance(value, str | Path) and value != ""),
    "seed": ("a whole number", lambda value: type(value) is int),
    "limit": ("a whole number, or 0 for no limit", lambda value: type(value) is int and value >= 0),
    "timeout": (
        "a number of seconds, above 0 and at most a day",
        lambda value: type(value) in (int, float) and 0 < value <= 86_400,
    ),
    "jobs": ("a whole number from 1 to 128", lambda value: type(value) is int and 0 < value <= 128),
    "fork": ("true or false", lambda value: type(value) is bool),
}


@dataclass(frozen=True)
class GateRules:
    min_score: float = 0.8
    min_coverage: float = 0.5
    baseline: Path | None = None
    seed: int = 0
    limit: int = 20
    """The most scenarios to sample from one recording. 0 means all."""
    timeout: float = 60.0
    """The time limit of one replay, in seconds."""
    jobs: int | None = None
    fork: bool = True


def resolve(folder: Path, **flags: Any) -> GateRules:
    """Return the gate's rules: `flags` where not None, else the project settings for `folder`."""
    file, tables = settings.project_table(Path(os.path.abspath(folder)), having="gate")
    origin = f"[tool.playhead.gate] in {file}"
    if not isinstance(table := tables.get("gate", {}), dict):
        raise InvalidSettingError(f"{origin} must be a table, not {table!r}.")
    found = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in _ALLOWED:
            problem = settings.unknown_name_message(name, _ALLOWED, "option")
            raise InvalidSettingError(f"{origin} {problem}.")
        found[name] = _checked(name, value, f"{key} in {origin}")
    if "baseline" in found:
        found["baseline"] = file.parent / found["baseline"]
    for name, value in flags.items():
        if value is not None:
            found[name] = _checked(name, value, "--" + name.replace("_", "-"))
    return GateRules(**found)


def _checked(name: str, value: Any, origin: str) -> Any:
    wanted, fits = _ALLOWED[name]
    if not fits(value):
        raise InvalidSettingError(f"{origin} must be {wanted}, not {value!r}.")
    return value
