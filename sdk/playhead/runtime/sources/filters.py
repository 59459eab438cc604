"""The filters with which `runs`, `stats` and `erase` select runs."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import playhead_semconv as semconv
from playhead.envelope import values
from playhead.envelope.node import GENERATOR_SHAPES, Node
from playhead.envelope.recording import Recording
from playhead.envelope.values import Json
from playhead.recorder.redaction import Pseudonym, key_id
from playhead.recorder.run_tags import IDENTITIES, hashed
from playhead.runtime.record_session import current_settings
from playhead.runtime.redaction_rules import existing_pseudonyms
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Log, RunSummary
from playhead_exporter.log.format.terms import Term, shapes_name, tag_term
from playhead_exporter.redact import PSEUDONYM

STATUSES = ("ok", "error", "incomplete", "erased")
FAILED = ("error", "incomplete")

_AGE = re.compile(
    r"([0-9]{1,9}(?:\.[0-9]+)?) ?(s|m|h|d|w|y|seconds?|minutes?|hours?|days?|weeks?|years?)"
)
_AS_JSON = {"True": "true", "False": "false", "None": "null"}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}


@dataclass(frozen=True)
class RunFilter:
    """Conditions on a run. It must match one of `names`, one of `statuses`, and all the rest."""

    names: tuple[str, ...] = ()
    statuses: tuple[str, ...] = STATUSES
    tags: tuple[TagFilter, ...] = ()
    tools: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    started: range = range(2**63)
    """The range of start times, in nanoseconds since the epoch."""
    failed_checks: tuple[str, ...] = ()
    thorough: bool = False
    """Whether to search field names, start-up runs and pseudonyms too. `erase` sets it."""

    @classmethod
    def parse(
        cls,
        *,
        names: Sequence[str] | None = None,
        statuses: Sequence[str] | None = None,
        tags: Sequence[str] | None = None,
        users: Sequence[str] | None = None,
        sessions: Sequence[str] | None = None,
        tools: Sequence[str] | None = None,
        texts: Sequence[str] | None = None,
        since: str | None = None,
        until: str | None = None,
        failed: bool = False,
        failed_checks: Sequence[str] | None = None,
    ) -> RunFilter:
        """Build a filter from the values of the command-line flags of the same names."""
        stated = [word.strip().lower() for each in statuses or () for word in each.split(",")]
        for unknown in (word for word in stated if word not in STATUSES):
            raise PlayheadError(
                f"--status takes ok, error, incomplete or erased, not {unknown!r}. "
                "--failed stands for error and incomplete."
            )
        first = 0 if since is None else _parse_time(since, "--since", whole_day=False)
        end = 2**63 if until is None else _parse_time(until, "--until", whole_day=True)
        if since is not None and until is not None and first > end:
            raise PlayheadError(f"--since {since} is later than --until {until}. Swap them.")
        named = ("session", sessions), ("user", users)
        identities = [TagFilter.identity(name, ids) for name, ids in named if ids]
        return cls(
            tuple(names or ()),
            tuple(x for x in (FAILED if failed else STATUSES) if x in stated or not stated),
            (*identities, *map(TagFilter.parse, tags or ())),
            tuple(tool.removeprefix("tool:") for tool in tools or ()),
            tuple(texts or ()),
            range(first, end),
            tuple(failed_checks or ()),
        )

    @property
    def needs_content(self) -> bool:
        return bool(self.tools or self.texts or self.failed_checks)

    def terms(self, log: Log) -> list[set[Term]]:
        """Return, for each tag, the terms under which the log's index has the matching runs."""
        unsearchable: set[Term] = set()
        if self.thorough and self.tags:  # `erase` must tell of runs that it cannot compare.
            pseudonym = existing_pseudonyms(current_settings())
            keys = log.term_values(semconv.RUN_PSEUDONYM_KEY_ID) - {pseudonym and key_id(pseudonym)}
            unsearchable = {Term(semconv.RUN_PSEUDONYM_KEY_ID, key) for key in keys}
        return [tag.terms(log) | unsearchable for tag in self.tags]

    def matches_summary(self, run: RunSummary) -> bool:
        """Return whether a run passes the conditions that its summary is enough to check."""
        return (
            run.status in self.statuses
            and (self.thorough or not run.is_startup)
            and run.started_ns in self.started
            and (not self.names or any(_matches(name, run.name) for name in self.names))
            and all(tag.matches(run) for tag in self.tags)
        )

    def matches_content(self, recording: Recording) -> bool:
        called = {node.name for node in recording.nodes if node.kind == "tool"}
        failed = {name for node in recording.nodes for name, passed in node.checks if not passed}
        return (
            all(any(_matches(tool, name) for name in called) for tool in self.tools)
            and all(any(_matches(check, name) for name in failed) for check in self.failed_checks)
            and all(self._has_text(recording, text) for text in self.texts)
        )

    def may_match_pseudonyms(self, run: RunSummary) -> bool:
        """Whether pseudonyms could be why a run did not match: in its tags, or in its text."""
        failed = [tag for tag in self.tags if not tag.matches(run)]
        are_redacted = all(PSEUDONYM.search(str(run.tags.get(tag.name))) for tag in failed)
        return are_redacted and bool(failed or self.texts)

    def _has_text(self, recording: Recording, wanted: str) -> bool:
        forms = [wanted.casefold()]
        stated = recording.root.attributes.get(semconv.RUN_PSEUDONYMS, ()) if self.thorough else ()
        if stated and (pseudonym := existing_pseudonyms(current_settings())):
            rules = {found["rule"] for found in map(PSEUDONYM.match, stated) if found}
            forms += (pseudonym(rule, wanted) for rule in rules)
        texts = _leaves(list(_contents(recording)), with_keys=self.thorough)
        return any(form in text for text in map(str.casefold, texts) for form in forms)


def _matches(pattern: str, name: str) -> bool:
    """Return whether `name` matches a pattern in which `*` is the only special character."""
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name, re.DOTALL))


def _contents(recording: Recording) -> Iterator[Json]:
    yield values.plain(recording.tags)
    yield " ".join(recording.root.attributes.get(semconv.RUN_COMMAND, ()))
    for node in recording.nodes:
        yield from (node.name, node.error_text, values.plain(node.input_data), _output(node))
        yield node.error_data and node.error_data.get("traceback")
        yield "".join(each.text for each in node.printed)
        yield list(node.variables.values())
        yield [[each.path, each.as_data().get("text"), each.entries] for each in node.files]
        # Of the entropy values, only keyboard input is text.
        yield [each for draws in node.entropy for each in draws.values if isinstance(each, str)]
        for remark in node.remarks:
            yield [remark.name, values.plain(remark.data) if remark.kind == "note" else None]


def _output(node: Node) -> Json:
    """Return a node's output with streamed text joined, since a chunk may end in mid-word."""
    if node.shape == "exchange":
        return node.output
    given = values.plain(node.output_data)
    if node.shape in GENERATOR_SHAPES and isinstance(given, list):
        return [given, "".join(item for item in given if isinstance(item, str))]
    return given


def _leaves(data: Json, *, with_keys: bool) -> Iterator[str]:
    stack = [data]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            stack += [*item, *item.values()] if with_keys else item.values()
        elif isinstance(item, list):
            stack += item
        elif isinstance(item, str | int | float):
            yield str(item)


def _parse_time(text: str, option: str, *, whole_day: bool) -> int:
    """Parse an age or ISO time to epoch nanoseconds. With `whole_day`, a date means its end."""
    if _AGE.fullmatch(text := text.strip()):
        nanoseconds = time.time_ns() - age_in_ns(text, option)
    else:
        try:
            moment = datetime.fromisoformat(text)
            moment += timedelta(days=whole_day and _is_date(text) and moment.date() < date.max)
            zoned = moment.astimezone() if 1 < moment.year < 9999 else None
        except (ValueError, OverflowError, OSError):
            raise PlayheadError(
                f"{option} takes an age, as in 2h or 7d, or an ISO date or time, as in 2026-03-01 "
                f"or 2026-03-01T14:30Z, not {text!r}."
            ) from None
        if zoned is None:  # The first and last years cannot be converted to local time.
            return 0 if moment.year == 1 else 2**63
        nanoseconds = round(zoned.timestamp() * 1e6) * 1000
    return min(max(nanoseconds, 0), 2**63)


def _is_date(text: str) -> bool:
    try:
        date.fromisoformat(text)
    except ValueError:
        return False
    return True


def age_in_ns(text: str, option: str) -> int:
    if not (age := _AGE.fullmatch(text.strip())):
        raise PlayheadError(
            f"{option} takes a number and a unit, as in 90d, not {text!r}. The units are s, "
            "m (minutes), h, d, w and y."
        )
    return int(float(age[1]) * _SECONDS[age[2][0]] * 1e9)


class TagFilter:
    """A filter on one tag, which must have one of `wanted`. A pseudonym matches its real value."""

    def __init__(self, name: str, *wanted: str) -> None:
        hashes = filter(None, map(hashed, wanted if name in IDENTITIES else ()))
        self.name, self.wanted = name, (*wanted, *hashes)
        self._pseudonym = existing_pseudonyms(current_settings())

    @classmethod
    def parse(cls, text: str) -> TagFilter:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise PlayheadError(f"--tag takes NAME=VALUE, as in customer=42, not {text!r}.")
        return cls(name, value)

    @classmethod
    def identity(cls, name: str, ids: Sequence[str]) -> TagFilter:
        """Return the filter for `--user` or `--session`."""
        if not all(ids):
            raise PlayheadError(f"--{name} is empty. Give an id, as in --{name} 42.")
        return cls(name, *ids)

    def terms(self, log: Log) -> set[Term]:
        found = set()
        shapes = log.term_values(shapes_name(self.name))
        for wanted in self.wanted:
            spellings = {wanted, _AS_JSON.get(wanted, wanted), *({wanted[:1]} & {"[", "{"})}
            for shape in (each for each in shapes if _real_parts(each, wanted)):
                if self._pseudonym is None:  # `matches` then says that the key is missing.
                    found.add(Term(shapes_name(self.name), shape))
                else:
                    spellings.add(self._stored_like(shape, wanted, self._pseudonym))
            found |= {tag_term(self.name, each) for each in spellings}
        return found

    def matches(self, run: RunSummary) -> bool:
        return bool(self.matching(run))

    def matching(self, run: RunSummary) -> set[str]:
        """Return those of the run's values that are wanted, as `tag_values` spells them."""
        if self.name not in run.tags:
            return set()
        value = values.plain(run.tags[self.name])
        held = [value, *value] if isinstance(value, list) else [value]
        return {str(x) for x in held if any(self._is(x, wanted, run) for wanted in self.wanted)}

    def _is(self, value: Json, wanted: str, run: RunSummary) -> bool:
        if not isinstance(value, str):
            return wanted in (json.dumps(value), str(value))
        if value == wanted or not _real_parts(value, wanted):
            return value == wanted
        if self._pseudonym is None:
            raise PlayheadError(
                f"The tag {self.name} of run {run.id[:12]} holds a pseudonym, which cannot be "
                "compared without its key. Set PLAYHEAD_PSEUDONYM_KEY."
            )
        return value == self._stored_like(value, wanted, self._pseudonym)

    @staticmethod
    def _stored_like(stored: str, wanted: str, pseudonym: Pseudonym) -> str:
        """Return `wanted` with pseudonyms in the places where `stored` has them."""
        parts = iter(_real_parts(stored, wanted))
        return PSEUDONYM.sub(lambda each: pseudonym(each["rule"], next(parts)), stored)


def _real_parts(stored: str, wanted: str) -> tuple[str, ...]:
    """Return the parts of `wanted` that are where `stored` has pseudonyms, if the rest is equal."""
    plain = PSEUDONYM.split(stored)[:: PSEUDONYM.groups + 1]
    parts = plain[1:] and re.fullmatch("(.+?)".join(map(re.escape, plain)), wanted, re.DOTALL)
    return parts.groups() if parts else ()


def tag_values(run: RunSummary, name: str) -> set[str]:
    """Return each value that a run has for a tag, as text."""
    value = run.tags.get(name)
    return {str(x) for x in (value if isinstance(value, list) else [value]) if x is not None}
