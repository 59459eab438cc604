"""The options of a replay: their validation, and their form on the command line."""

from __future__ import annotations

import builtins
import json
import os
import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import playhead_semconv as semconv
from playhead.envelope import values
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import InvalidSelectorError, Selector
from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import encoding_of

_RAISE = re.compile(r"raise:\s*(?P<name>[^\W\d]\w*(?:\.\w+)*)(?::\s*(?P<message>.*))?", re.S)


class InvalidOptionError(PlayheadError, ValueError):
    """A replay option has an invalid value, or cannot be applied to the recording."""


@dataclass(frozen=True)
class NamedError:
    """An exception given by name. Its class is looked up late, since the program may define it."""

    name: str
    message: str = ""


@dataclass(frozen=True)
class Options:
    """The arguments of `playhead.replay()`, and a few that only Playhead's own commands set."""

    live: tuple[str, ...] = ()
    match: str = "strict"
    ignore: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    allow_writes: tuple[str, ...] = ()
    compare_stdout: bool = True
    app: str | None = None
    """For a request or job, the `MODULE:NAME` of its application, in place of the recorded one."""
    temporary: tuple[str, ...] = ()
    """A test's temporary folders. Writes there are real, but not in `Report.let_through`."""
    as_flags: bool = False
    """Whether the options came from the command line, so that messages name flags."""
    fallback: tuple[str, ...] = ()
    override: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The answer for each selector: a value, an exception, its class, or a `NamedError`."""
    faults: tuple[str, ...] = ()
    fresh_entropy: bool = False
    """Whether clocks and random sources return new values, in place of the recorded ones."""
    varying: bool = False
    """Whether this is a replay by `playhead vary`. Agents and steps may then differ, but no answer
    is stale. Requests inside a live node run live, and a live model's ids map to recorded ones."""
    most_live: int | None = None
    """The maximum number of live calls. One more stops the replay."""

    def __post_init__(self) -> None:
        if self.match not in ("strict", "order"):
            raise InvalidOptionError(
                f'{self.spell("match")} is "strict" or "order", not {self.match!r}.'
            )
        if not isinstance(self.compare_stdout, bool):
            raise InvalidOptionError(
                f"compare_stdout= is True or False, not {self.compare_stdout!r}."
            )
        if not isinstance(self.override, Mapping):
            raise InvalidOptionError(
                'override= takes a dict by selector, as in {"tool:refund": "refused"}, '
                f"not {self.override!r}."
            )

    @property
    def substitutes(self) -> bool:
        return bool(self.override or self.faults)

    @property
    def strict(self) -> bool:
        """Whether an unused node, or a changed agent or step, is a divergence."""
        return self.match == "strict" and not (self.substitutes or self.varying)

    def flags(self) -> list[str]:
        """Return the arguments that pass these options to `playhead replay`."""
        given = {
            "--app": (self.app,) if self.app else (),
            "--live": self.live,
            "--fallback": self.fallback,
            "--override": [f"{k}={_as_flag(v)}" for k, v in self.override.items()],
            "--match": () if self.match == "strict" else (self.match,),
            "--ignore": self.ignore,
            "--skip": self.skip,
            "--allow-host": self.allow_hosts,
            "--allow-write": self.allow_writes,
            "--fault": self.faults,
        }
        words = [word for flag, items in given.items() for each in items for word in (flag, each)]
        return words if self.compare_stdout else [*words, "--no-compare-stdout"]

    def as_data(self) -> dict[str, Any]:
        """Return the options as JSON data, for `from_data` in another process."""
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        return {**given, "override": {k: _as_text(v) for k, v in self.override.items()}}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Options:
        given: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each for name, each in data.items()
        }
        given["override"] = {k: _from_text(v) for k, v in data["override"].items()}
        return cls(**given)

    def without_selectors(self, should_drop: Callable[[Selector], bool]) -> Options:
        """Return a copy without the selectors that `should_drop` picks, as for a linked run."""

        def kept(text: str) -> bool:
            try:
                return not should_drop(Selector.parse(text.rpartition("@")[2]))
            except InvalidSelectorError:
                return True  # It is a path.

        return replace(
            self,
            live=tuple(filter(kept, self.live)),
            fallback=tuple(each for each in self.fallback if "#" not in each or kept(each)),
            ignore=tuple(filter(kept, self.ignore)),
            override={text: value for text, value in self.override.items() if kept(text)},
        )

    def skipped_urls(self, recording: Recording) -> tuple[str, ...]:
        """Return the URL patterns that the recording skipped, and those of `skip`."""
        return (*recording.root.attributes.get(semconv.RUN_SKIP, ()), *self.skip)

    def spell(self, option: str, value: str | None = None) -> str:
        """Return an option as its user would write it: as a keyword argument, or as a flag."""
        if option == "override" and value is not None:
            if self.as_flags:
                return f"--override '{value}=VALUE'"
            return f'override={{"{value}": value}}'
        if option == "compare_stdout":
            return "--no-compare-stdout" if self.as_flags else "compare_stdout=False"
        if not self.as_flags:
            return f"{option}=" if value is None else f'{option}="{value}"'
        flag = "--" + option.replace("_", "-").removesuffix("s")
        if value is None:
            return flag
        bare = value.replace(":", "").replace("_", "").replace(".", "").isalnum()
        return f"{flag} {value}" if bare else f"{flag} '{value}'"


def as_strings(value: object, option: str) -> tuple[str, ...]:
    """Return the value of an option that takes one or more strings or paths, as a tuple."""
    if value is None:
        return ()
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    items = tuple(os.fspath(each) if isinstance(each, os.PathLike) else each for each in items)
    if not all(isinstance(item, str) and item for item in items):
        raise InvalidOptionError(
            f"{option}= takes a string or a list of strings, none empty: {value!r}"
        )
    return items


def parse_override_flags(flags: Iterable[str]) -> dict[str, Any]:
    """Parse `SELECTOR=VALUE` flags. A value is JSON, text, `@FILE` or `raise:CLASS[:MESSAGE]`."""
    found: dict[str, Any] = {}
    for flag in flags:
        selector, equals, text = flag.partition("=")
        if not equals:
            raise InvalidOptionError(
                f"--override takes SELECTOR=VALUE, as in 'tool:refund=refused', not {flag!r}."
            )
        if selector in found:
            raise InvalidOptionError(f"--override gives {selector} two values. Keep one.")
        found[selector] = _parse_value(text)
    return found


def _parse_value(text: str) -> Any:
    if text.startswith("raise:"):
        if (found := _RAISE.fullmatch(text)) is None:
            raise InvalidOptionError(
                f"--override takes raise:CLASS or raise:CLASS:MESSAGE, not {text!r}."
            )
        error = NamedError(found["name"], found["message"] or "")
        if "." not in error.name:
            find_error_class(error.name)
        return error
    if text.startswith("@"):
        try:
            content = Path(text[1:]).expanduser().read_bytes()
        except OSError as error:
            raise InvalidOptionError(
                f"--override cannot read {text[1:]!r}: {error.strerror}. For text that begins "
                "with @, give a JSON string."
            ) from None
        try:  # Binary data can pass for UTF-16, so that counts only after a byte order mark.
            text = content.decode("utf-16" if encoding_of(content) == "utf-16" else "utf-8-sig")
        except UnicodeDecodeError:
            return content
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def find_error_class(name: str) -> type[BaseException]:
    """Return the exception class that an override names, importing its module if need be."""
    try:
        found = pkgutil.resolve_name(name) if "." in name else getattr(builtins, name)
    except (ImportError, AttributeError, ValueError):
        found = None
    if not is_error_class(found):
        raise InvalidOptionError(
            f"An override raises {name}, which names no exception class. Give a built-in "
            "one, or one with its module, as in raise:httpx.ReadTimeout or raise:__main__.Busy."
        )
    return found  # type: ignore[no-any-return]


def _as_flag(value: Any) -> str:
    if isinstance(value, BaseException):
        value = NamedError(_full_name(type(value)), str(value))
    elif is_error_class(value):
        value = NamedError(_full_name(value))
    if isinstance(value, NamedError):
        return f"raise:{value.name}" + (f":{value.message}" if value.message else "")
    return json.dumps(value, ensure_ascii=False, default=str)


def _as_text(value: Any) -> str:
    """Encode a value for another process, which decodes it with `_from_text`."""
    if is_error_class(value):
        value = NamedError(_full_name(value))
    if isinstance(value, NamedError):
        return json.dumps({"raise": [value.name, value.message]})
    return json.dumps({"value": values.encode(value)})


def _from_text(text: str) -> Any:
    data = json.loads(text)
    if "raise" in data:
        return NamedError(*data["raise"])
    return values.decode(data["value"], imports=True)


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")


def is_error_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)
