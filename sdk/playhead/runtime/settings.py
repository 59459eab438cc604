"""Resolves each setting from an argument of `init()`, else `PLAYHEAD_*`, else `[tool.playhead]`.

`redact` is the exception: its rules add up across all of those.
"""

import difflib
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from playhead.boundary.warning_log import warn_once
from playhead.recorder.redaction import inherited_rules, joined
from playhead.runtime import ipc
from playhead.runtime.hook_table import switches
from playhead.runtime.pyproject import project_files, read_table
from playhead_exporter.errors import PlayheadError
from playhead_exporter.redact import Rules

DEFAULT_LOG = ".playhead"
_REDACT_VARIABLE = "PLAYHEAD_REDACT"

# Matches one rule of a comma-separated list. A comma in brackets or braces, or escaped, stays.
_RULE = re.compile(r"(?:\\.|\[[^\]]*\]|\{[^}]*\}|[^,])+")
_HOST = re.compile(r"(?:https?://)?((?:[\w.*-]+|\[[0-9a-f:.]+\])(?::[0-9*]+)?)/?")


class InvalidSettingError(PlayheadError, ValueError):
    """A setting has an invalid value."""


@dataclass(frozen=True)
class Settings:
    """The validated settings. `playhead.init()` describes them."""

    log: Path
    signing_key: str | None = field(default=None, repr=False)
    redact: Rules = field(default_factory=Rules, repr=False)
    pseudonym_key: str | None = field(default=None, repr=False)
    skip: tuple[str, ...] = ()
    propagate: tuple[str, ...] = ()
    application: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    fault_modules: tuple[str, ...] = ()
    build_id: str | None = None
    checkpoints: Path | None = None
    export: bool = True
    export_content: bool = False
    tracer_provider: Any = None
    strict: bool = False
    per_request: bool = False


def resolve(**given: Any) -> Settings:
    """Return the settings, with `given` taking precedence. None counts as not given."""
    unreadable: list[str] = []
    tables = list(_tables(current_folder(), unreadable.append))
    found: dict[str, Any] = {"log": current_folder() / DEFAULT_LOG}
    for name in _PARSERS:
        variable = f"PLAYHEAD_{name.upper()}"
        if name == "redact":
            found[name] = _all_rules(given.get(name), tables)
        elif given.get(name) is not None:
            found[name] = _parse_setting(name, given[name], f"{name}=")
        elif text := os.environ.get(variable):
            value = _split_list(text, name) if name in _LISTS else text
            found[name] = _parse_setting(name, value, variable)
        elif nearest := next((each for each in tables if name in each[1]), None):
            file, table = nearest
            found[name] = _parse_setting(name, table[name], f"{name} in {file}", file.parent)
    for problem in unreadable:
        if found.get("strict"):
            raise InvalidSettingError(f"{problem}.")
        warn_once(problem)
    return Settings(**found)


def _parse_setting(name: str, value: Any, origin: str, folder: Path | None = None) -> Any:
    try:
        return _PARSERS[name](value, folder or Path())
    except (TypeError, ValueError) as error:
        raise InvalidSettingError(f"{origin} {error}.") from None


def _all_rules(given: Any, tables: Iterable[tuple[Path, Mapping[str, Any]]]) -> Rules:
    """Combine the redaction rules of all sources, since a dropped one could leak personal data."""
    found = [_parse_setting("redact", given, "redact=")]
    for variable in sorted(name for name in os.environ if name[:1] in "Pp"):
        if variable.upper() == _REDACT_VARIABLE:
            found.append(parse_rules([os.environ[variable]], variable))
        elif _is_misspelt(variable.upper()):
            warn_once(f"{variable} is no setting, and is ignored. Did you mean {_REDACT_VARIABLE}?")
    for file, table in tables:
        found.append(_parse_setting("redact", table.get("redact"), f"redact in {file}"))
    rules = functools.reduce(joined, found)
    inherited, missing = inherited_rules(rules)
    # Under `playhead record`, a missing rule is reported as a gap in the run instead.
    if missing and ipc.RULES_VARIABLE not in os.environ:
        warn_once(
            f"this process lacks its parent's redaction rule {', '.join(missing)}. "
            "Pass that to init(redact=...) here too."
        )
    return joined(rules, inherited)


def _is_misspelt(variable: str) -> bool:
    if variable.startswith("PLAYHEAD") and "REDACT" in variable:
        return True
    return bool(difflib.get_close_matches(variable, [_REDACT_VARIABLE], 1, 0.85))


def parse_rules(texts: Iterable[str], origin: str) -> Rules:
    """Parse comma-separated redaction rules. `origin` names their source in an error."""
    items = [item for text in texts for item in _split_list(text, "redact")]
    return cast(Rules, _parse_setting("redact", items, origin))


def _split_list(text: str, name: str) -> list[str]:
    items = _RULE.findall(text) if name == "redact" else text.split(",")
    return [item.strip() for item in items if item.strip()]


def current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:  # The folder was deleted, so it has no project and no log.
        return Path(os.devnull)


def project_table(here: Path, having: str | None = None) -> tuple[Path, Mapping[str, Any]]:
    """Return the nearest `pyproject.toml` and its `[tool.playhead]`.

    If `having` is given, files whose table lacks that key are skipped.
    """
    tables = dict(_tables(here, warn_once))
    files = (file for file in project_files(here) if not having or having in tables.get(file, ()))
    file = next(files, Path())
    return file, tables.get(file, {})


def _tables(here: Path, warn: Callable[[str], None]) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield each file at or above `here` that has a `[tool.playhead]`, with that table."""
    for file in project_files(here):
        try:
            pairs = read_table(file)
        except OSError as error:
            warn(f"{file} cannot be read ({error.strerror}), so any `redact` in it is not applied")
        except ValueError as error:
            raise InvalidSettingError(f"{file} {error}.") from None
        else:
            if pairs is not None:
                yield file, _validated_table(pairs, f"[tool.playhead] in {file}")


def _validated_table(pairs: Iterable[tuple[str, Any]], origin: str) -> dict[str, Any]:
    table: dict[str, Any] = {}
    known = [*_PARSERS, *_TABLES]
    for name, value in pairs:
        if name not in known:
            raise InvalidSettingError(f"{origin} {unknown_name_message(name, known, 'setting')}.")
        if name == "redact" and name in table:
            value = joined(*(_parse_setting(name, each, origin) for each in (table[name], value)))
        elif name in table:
            raise InvalidSettingError(f"{origin} has {name!r} twice, in two spellings. Remove one.")
        table[name] = value
    return table


def unknown_name_message(name: str, known: Iterable[str], what: str) -> str:
    """Return the end of an error message about an unknown name, with a suggestion."""
    close = difflib.get_close_matches(name, list(known), 1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return f"has an unknown {what}, {name!r}.{guess} The {what}s are: {', '.join(known)}"


def _text(value: Any, _: Path) -> str:
    if not isinstance(value, str) or not value:
        raise TypeError(f"must be a string, not {value!r}")
    return value


def _flag(value: Any, _: Path) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        raise ValueError(f"must be true or false, not {value!r}")
    return word in ("true", "1", "yes", "on")


def _provider(value: Any, _: Path) -> Any:
    if value != "global" and not hasattr(value, "get_tracer"):
        raise TypeError(f'must be a TracerProvider or "global", not {value!r}')
    return value


def _path(value: Any, folder: Path) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise TypeError(f"must be a path, not {value!r}")
    return (folder / Path(value).expanduser()).absolute()


def _key(value: Any, folder: Path) -> str:
    if isinstance(value, bytes):
        value = value.decode("ascii", "replace")
    if not isinstance(value, str | os.PathLike):
        raise TypeError("must be a path or PEM text")
    return value if isinstance(value, str) and "-----" in value else str(_path(value, folder))


def _rules(value: Any, _: Path) -> Rules:
    try:
        return Rules.parse(value)
    except ValueError as error:
        raise ValueError(f"has a malformed or unknown rule. {str(error).rstrip('.')}") from None


def _pseudonym_key(value: Any, folder: Path) -> str:
    """Validate a key, or a key file's path, which is made absolute for child processes."""
    text = os.fsdecode(value) if isinstance(value, str | bytes | os.PathLike) else ""
    if not text:
        raise TypeError("must be a path, or the key as text")
    if isinstance(value, os.PathLike) and not os.path.isfile(_path(value, folder)):
        raise ValueError(f"names {text}, which is no file")  # Never use the path as the key.
    return str(_path(text, folder)) if os.path.isfile(folder / os.path.expanduser(text)) else text


def _texts(value: Any, folder: Path) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if not all(isinstance(item, str) and item for item in items):
        raise TypeError(f"must be a list of strings, not {value!r}")
    return tuple(items)


def _hosts(value: Any, folder: Path) -> tuple[str, ...]:
    """Return each host with its port, if it has one. A URL stands for its host."""
    hosts = []
    for text in _texts(value, folder):
        if not (found := _HOST.fullmatch(text.strip().lower())):
            raise ValueError(f"takes hosts, as in billing.internal or localhost:8001, not {text!r}")
        hosts.append(found[1])
    return tuple(hosts)


def _switches(value: Any, folder: Path) -> tuple[str, ...]:
    names = _texts(value, folder)
    for name in names:
        if name not in switches():
            raise ValueError(unknown_name_message(name, switches(), "hook"))
    return names


_PARSERS: dict[str, Callable[[Any, Path], Any]] = {
    "log": _path,
    "signing_key": _key,
    "redact": _rules,
    "pseudonym_key": _pseudonym_key,
    "skip": _texts,
    "propagate": _hosts,
    "application": _texts,
    "disable": _switches,
    "fault_modules": _texts,
    "build_id": _text,
    "checkpoints": _path,
    "export": _flag,
    "export_content": _flag,
    "tracer_provider": _provider,
    "strict": _flag,
    "per_request": _flag,
}
_LISTS = frozenset({"skip", "propagate", "application", "disable", "fault_modules"})
_TABLES = ("recordings", "gate")
"""The subtables of `[tool.playhead]` that are not settings, and that other modules read."""
