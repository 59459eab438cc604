"""The options of a replay."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead_exporter.errors import PlayheadError


class BadOption(PlayheadError, ValueError):
    """An option of a replay has a value that it cannot take."""


@dataclass(frozen=True)
class Options:
    live: tuple[str, ...] = ()
    match: str = "strict"
    ignore: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    as_flags: bool = False
    """Whether they were given on the command line, which advice should then speak of."""

    def __post_init__(self) -> None:
        if self.match not in ("strict", "order"):
            raise BadOption(f'{self.spell("match")} is "strict" or "order", not {self.match!r}.')

    def all_skipped(self, recording: Recording) -> tuple[str, ...]:
        """The URL patterns that the recording left out, and those of `skip`."""
        return (*recording.root.attributes.get(semconv.RUN_SKIP, ()), *self.skip)

    def spell(self, option: str, value: str | None = None) -> str:
        """An option as its user would write it."""
        if not self.as_flags:
            return f"{option}=" if value is None else f'{option}="{value}"'
        flag = "--" + option.replace("_", "-").removesuffix("s")
        if value is None:
            return flag
        bare = value.replace(":", "").replace("_", "").replace(".", "").isalnum()
        return f"{flag} {value}" if bare else f"{flag} '{value}'"


def strings(value: str | Iterable[str] | None, option: str) -> tuple[str, ...]:
    """An option that takes one string or several."""
    if value is None:
        return ()
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(item, str) and item for item in items):
        raise BadOption(f"{option}= takes a string or a list of strings, none empty: {value!r}")
    return items
