"""Settings: an argument of `init()`, else `PLAYHEAD_*`, else `[tool.playhead]`."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from playhead.runtime.hook_table import switches
from playhead_exporter.errors import PlayheadError
from playhead_exporter.redact import Rules

DEFAULT_LOG = ".playhead"

# A pattern keeps the commas that it has in brackets or braces, or after a backslash.
_RULE = re.compile(r"(?:\\.|\[[^\]]*\]|\{[^}]*\}|[^,])+")


class BadSetting(PlayheadError, ValueError):
    """A setting has a value that it cannot take."""


@dataclass(frozen=True)
class Settings:
    log: Path
    signing_key: str | None = field(default=None, repr=False)
    redact: Rules = field(default_factory=Rules, repr=False)
    pseudonym_key: str | None = field(default=None, repr=False)
    skip: tuple[str, ...] = ()
    application: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    fault_modules: tuple[str, ...] = ()
    build_id: str | None = None
    checkpoints: Path | None = None
    export: bool = True
    export_content: bool = False
    tracer_provider: Any = None
    strict: bool = False


def resolve(**given: Any) -> Settings:
    """An argument that is None counts as not given."""
    project_file, table = project_table(current_folder())
    found: dict[str, Any] = {"log": current_folder() / DEFAULT_LOG}
    for name, read in _READERS.items():
        variable = f"PLAYHEAD_{name.upper()}"
        folder = Path()
        if given.get(name) is not None:
            value, origin = given[name], f"{name}="
        elif text := os.environ.get(variable):
            value, origin = _listed(text, name) if name in _LISTS else text, variable
        elif name in table:
            value, origin, folder = table[name], f"{name} in {project_file}", project_file.parent
        else:
            continue
        try:
            found[name] = read(value, folder)
        except (TypeError, ValueError) as error:
            raise BadSetting(f"{origin} {error}.") from None
    return Settings(**found)


def rules_in(texts: Iterable[str], origin: str) -> Rules:
    """The rules in texts that may each list several, with commas."""
    try:
        return _rules([item for text in texts for item in _listed(text, "redact")], Path())
    except ValueError as error:
        raise BadSetting(f"{origin} {error}.") from None


def _listed(text: str, name: str) -> list[str]:
    items = _RULE.findall(text) if name == "redact" else text.split(",")
    return [item.strip() for item in items if item.strip()]


def current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:  # It has been removed, so it holds no project and no log.
        return Path(os.devnull)


def project_table(here: Path) -> tuple[Path, Mapping[str, Any]]:
    """The nearest `pyproject.toml`, and its `[tool.playhead]`."""
    files = (folder / "pyproject.toml" for folder in (here, *here.parents))
    file = next(filter(os.path.isfile, files), None)
    if file is None:
        return Path(), {}
    try:
        data = file.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        if "playhead" not in text:  # Someone else's file is not ours to judge.
            return file, {}
        import tomllib

        table = dict(tomllib.loads(text).get("tool", {}).get("playhead", {}))
    except PermissionError:
        return file, {}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise BadSetting(f"{file} cannot be read: {error}. Correct that file.") from None
    table = {name.replace("-", "_"): value for name, value in table.items()}
    for name in table.keys() - {*_READERS, *_TABLES}:
        problem = unknown(name, [*_READERS, *_TABLES], "setting")
        raise BadSetting(f"[tool.playhead] in {file} {problem}.")
    return file, table


def unknown(name: str, known: Iterable[str], what: str) -> str:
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
    """A path is made absolute, since a child process may be in another folder."""
    text = os.fsdecode(value) if isinstance(value, str | bytes | os.PathLike) else ""
    if not text:
        raise TypeError("must be a path, or the key as text")
    if isinstance(value, os.PathLike) and not os.path.isfile(_path(value, folder)):
        raise ValueError(f"names {text}, which is no file")  # It must not pass for the key.
    return str(_path(text, folder)) if os.path.isfile(folder / os.path.expanduser(text)) else text


def _texts(value: Any, folder: Path) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if not all(isinstance(item, str) and item for item in items):
        raise TypeError(f"must be a list of strings, not {value!r}")
    return tuple(items)


def _among(known: tuple[str, ...], what: str) -> Callable[[Any, Path], tuple[str, ...]]:
    def read(value: Any, folder: Path) -> tuple[str, ...]:
        names = _texts(value, folder)
        for name in names:
            if name not in known:
                raise ValueError(unknown(name, known, what))
        return names

    return read


_READERS: dict[str, Callable[[Any, Path], Any]] = {
    "log": _path,
    "signing_key": _key,
    "redact": _rules,
    "pseudonym_key": _pseudonym_key,
    "skip": _texts,
    "application": _texts,
    "disable": lambda value, folder: _among(switches(), "hook")(value, folder),
    "fault_modules": _texts,
    "build_id": _text,
    "checkpoints": _path,
    "export": _flag,
    "export_content": _flag,
    "tracer_provider": _provider,
    "strict": _flag,
}
_LISTS = frozenset({"redact", "skip", "application", "disable", "fault_modules"})
_TABLES = ("recordings", "gate")
"""These are no settings of a process. What uses them reads them."""
