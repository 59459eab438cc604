"""Applies the redaction rules in one run, and passes them on to child processes."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from playhead.boundary.scope import NULL_SCOPE, inside
from playhead_exporter.redact import Edition, Redactor, RuleFailedError, Rules
from playhead_exporter.redact.editions import LATEST

WITHHELD = "[REDACTED:withheld]"

Pseudonym = Callable[[str, str], str]

PARENT_RULES_VARIABLE = "PLAYHEAD_PARENT_RULES"
"""The environment variable that gives a child program the rules of its parent's run."""

_SCRIPTS = ("function:__main__.", "function:__mp_main__.")


@dataclass(frozen=True)
class Redaction:
    """The redaction settings of a run."""

    rules: Rules = field(default_factory=Rules, repr=False)
    pseudonym: Pseudonym | None = None
    missing: tuple[str, ...] = ()
    """The names of required rules that this process lacks. If any, every value is withheld."""
    edition: Edition = LATEST
    """The version of the built-in rules: the latest, unless an older recording is replayed."""


def key_id(pseudonym: Pseudonym) -> str:
    """Return a fingerprint of a pseudonym key, which does not reveal the key."""
    return pseudonym("key", "").rpartition("-")[2]


def joined(first: Rules, second: Rules) -> Rules:
    return Rules.parse([*first.items, *second.items])


def rules_named(names: Iterable[str], at_hand: Rules) -> tuple[Rules, tuple[str, ...]]:
    """Rebuild rules from their names. Also return the names that could not be rebuilt.

    `at_hand` is this process's own rules, the only source of functions and private patterns.
    """
    # A script's functions have another module when it is imported, by a replay or a child.
    return Rules.from_names([_name_here(name, at_hand.names) for name in names], at_hand)


def variables_for_child(rules: Rules) -> dict[str, str]:
    """Return environment variables that pass rules to a child. A function is passed by name."""
    if not rules:
        return {}
    texts = [item for item in rules.items if isinstance(item, str)]
    functions = [name for name in rules.names if name.startswith("function:")]
    return {PARENT_RULES_VARIABLE: json.dumps([texts, functions])}


def inherited_rules(at_hand: Rules) -> tuple[Rules, tuple[str, ...]]:
    """Return the parent process's text rules, and the names of its functions not in `at_hand`."""
    try:
        texts, functions = json.loads(os.environ.get(PARENT_RULES_VARIABLE) or "[[], []]")
        return Rules.parse(texts), rules_named(functions, at_hand)[1]
    except (ValueError, TypeError):
        return Rules(), (f"in {PARENT_RULES_VARIABLE}",)


def _name_here(name: str, here: tuple[str, ...]) -> str:
    for other in () if name in here else here:
        for script in _SCRIPTS:
            for one, two in (name, other), (other, name):
                in_script = one.startswith(script) and two.startswith("function:")
                if in_script and two.endswith(f".{one.removeprefix(script)}"):
                    return other
    return name


class RunRedactor(Redactor):
    """A `Redactor` that never raises `RuleFailedError`.

    If a user's rule fails, it calls `on_failure` with the reason, and replaces the value that the
    rule was reading with `WITHHELD`.
    """

    def __init__(self, redaction: Redaction, on_failure: Callable[[str], None]) -> None:
        super().__init__(redaction.rules, redaction.pseudonym, redaction.edition)
        self.redaction, self._on_failure = redaction, on_failure
        self._later: tuple[Redactor, ...] = ()

    def add(self, redaction: Redaction) -> None:
        """Switch to `redaction`, a superset of the current rules. Known secrets are kept."""
        if redaction.rules != self.redaction.rules:
            self._later += (Redactor(redaction.rules, redaction.pseudonym, redaction.edition),)
        self.redaction = redaction
        self._scanner.clean.forget()

    @property
    def rules(self) -> tuple[str, ...]:
        return (*self.redaction.rules.names, *self.redaction.missing)

    @property
    def pseudonyms(self) -> frozenset[str]:
        return super().pseudonyms.union(*(each.pseudonyms for each in self._later))

    def text(self, text: str) -> str:
        return str(self._guarded(Redactor.text, text, WITHHELD))

    def data(self, data: Any) -> Any:
        return self._redact_or_withhold(Redactor.data, data, WITHHELD)

    def body(self, text: str) -> str:
        return str(self._guarded(Redactor.body, text, WITHHELD))

    def events(self, events: Sequence[Any]) -> list[Any]:
        # Not piecemeal: the other pieces of a text would be left without their context.
        return list(self._guarded(Redactor.events, events, [WITHHELD] * len(events)))

    def binary(self, data: bytes) -> bytes:
        return bytes(self._guarded(Redactor.binary, data, WITHHELD.encode()))

    def headers(self, pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        return list(self._redact_or_withhold(Redactor.headers, list(pairs), []))

    def url(self, url: str) -> str:
        return str(self._guarded(Redactor.url, url, f"withheld:///{WITHHELD}"))

    def command(self, argv: Iterable[str]) -> list[str]:
        return list(self._guarded(Redactor.command, list(argv), [WITHHELD]))

    def attributes(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        return dict(self._guarded(Redactor.attributes, attributes, {}))

    def _redact_or_withhold(
        self, method: Callable[[Redactor, Any], Any], value: Any, withheld: Any
    ) -> Any:
        """Redact `value`. If a rule fails, try again without the strings that it fails on."""
        result = self._guarded(method, value, withheld)
        if result is withheld and not self.redaction.missing:
            return self._guarded(method, self._without_failing(value), withheld)
        return result

    def _without_failing(self, value: Any) -> Any:
        if isinstance(value, str):
            return WITHHELD if self._guarded(Redactor.text, value, None) is None else value
        if isinstance(value, dict):
            return {key: self._without_failing(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self._without_failing(item) for item in value]
        return value

    def _guarded(self, method: Callable[[Redactor, Any], Any], value: Any, withheld: Any) -> Any:
        if missing := self.redaction.missing:
            self._on_failure(f"this process lacks the redaction rule {', '.join(missing)}")
            return withheld
        try:
            if not (self._later or self.redaction.rules.functions):
                return method(self, value)
            # A rule is the user's code, but no part of the run: it may well call a service.
            with inside(NULL_SCOPE):
                for redactor in (self, *self._later):
                    value = method(redactor, value)
        except RuleFailedError as failure:
            self._on_failure(str(failure).rstrip("."))
            return withheld
        return value
