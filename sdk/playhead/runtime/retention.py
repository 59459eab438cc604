"""Chooses the runs that `playhead erase` is to erase."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Sequence

from playhead.envelope import values
from playhead.runtime.places import Logs, log_paths
from playhead.runtime.recording import current_settings
from playhead.runtime.rules import existing_key
from playhead.runtime.sources import resolve
from playhead_exporter import log as signed_log
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import RunSummary
from playhead_exporter.redact import PSEUDONYM

_AGE = re.compile(
    r"([0-9]{1,9}(?:\.[0-9]+)?) ?(s|m|h|d|w|y|seconds?|minutes?|hours?|days?|weeks?|years?)"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}


def choose(
    log: Logs,
    refs: Sequence[str],
    older_than: str | None,
    tags: Sequence[str],
    *,
    linked: bool,
) -> list[RunSummary]:
    """The runs that meet every condition and are not yet erased, newest first.

    With `linked`, so are the runs that carry on their work, which hold the same data. An age
    alone brings in none of those: they come of age by themselves.
    """
    if not (refs or tags or older_than is not None):
        raise PlayheadError("Name what to erase: a run, --older-than 90d, or --tag NAME=VALUE.")
    before = None if older_than is None else time.time_ns() - age_in_ns(older_than, "--older-than")
    wanted = [Tag(text) for text in tags]
    for ref in filter(os.path.isfile, refs):
        raise PlayheadError(f"{ref} is a file, and only a log's runs can be erased. Delete it.")
    logs = list(map(signed_log.Log.open, log_paths(log)))
    named = [resolve(ref, log) for ref in refs]
    found = [
        run
        for each in logs
        for run in (map(each.summary, filter(each.ids, named)) if refs else each.runs(None))
        if all(tag.is_on(run) for tag in wanted)
        and (before is None or (run.ended_ns or run.started_ns) < before)
    ]
    if linked and (refs or tags):
        # The work of a child process has a trace of its own, so it may be in another log.
        ids: set[str] = set()
        while ids != (ids := {run.id for run in found}):
            found += [run for each in logs for run in each.linked_to(ids)]
    # A run that has entries in two logs or siblings is listed by each.
    return list({run.id: run for run in found if run.status != "erased"}.values())


def age_in_ns(text: str, option: str) -> int:
    if not (age := _AGE.fullmatch(text.strip())):
        raise PlayheadError(
            f"{option} takes a number and a unit, as in 90d, not {text!r}. The units are s, "
            "m (minutes), h, d, w and y."
        )
    return int(float(age[1]) * _SECONDS[age[2][0]] * 1e9)


class Tag:
    """A condition `NAME=VALUE`. A value that was redacted is found through its pseudonym."""

    def __init__(self, text: str) -> None:
        self._name, equals, self._value = text.partition("=")
        if not (self._name and equals):
            raise PlayheadError(f"--tag takes NAME=VALUE, as in customer=42, not {text!r}.")
        self._pseudonym = existing_key(current_settings())

    def is_on(self, run: RunSummary) -> bool:
        if self._name not in run.tags:
            return False
        value = values.plain(run.tags[self._name])
        if not isinstance(value, str):
            return self._value in (json.dumps(value), str(value))
        if value == self._value or not (redacted := list(PSEUDONYM.finditer(value))):
            return value == self._value
        plain = PSEUDONYM.split(value)[:: PSEUDONYM.groups + 1]
        if not (parts := re.fullmatch("(.+?)".join(map(re.escape, plain)), self._value, re.DOTALL)):
            return False
        if (pseudonym := self._pseudonym) is None:
            raise PlayheadError(
                f"The tag {self._name} of run {run.id[:12]} holds a pseudonym, which cannot be "
                "compared without its key. Set PLAYHEAD_PSEUDONYM_KEY."
            )
        pairs = zip(redacted, parts.groups(), strict=True)
        return all(each[0] == pseudonym(each["rule"], part) for each, part in pairs)
