"""Takes the redaction rules from the settings, and carries them to child processes."""

from __future__ import annotations

import contextlib
import os
import pickle
from dataclasses import dataclass, field

from playhead.record.redaction import Pseudonym, Redaction, joined, rules_named
from playhead.runtime.settings import Settings
from playhead.runtime.trouble import report_trouble
from playhead_exporter.errors import PlayheadError
from playhead_exporter.redact import Pseudonyms, Rules, pseudonym_key

_PASSING_KEY = os.urandom(32)

_sent: dict[str, Rules] = {}
"""A forked worker finds here what could not be pickled."""


def redaction_for(settings: Settings, missing: tuple[str, ...] = ()) -> Redaction:
    """This makes the user's key, if one is needed and there is none yet."""
    if not (settings.redact or settings.pseudonym_key):
        return Redaction(missing=missing)
    try:
        key = pseudonym_key(settings.pseudonym_key)
    except PlayheadError as error:
        if settings.pseudonym_key:
            raise
        report_trouble(settings, error, "This process makes pseudonyms with a key of its own.")
        key = _PASSING_KEY
    return Redaction(settings.redact, Pseudonyms(key), missing)


def existing_key(settings: Settings) -> Pseudonym | None:
    """For a replay, which needs no key and makes none."""
    from playhead_exporter.log.keys import key_file

    try:
        return Pseudonyms(pseudonym_key(settings.pseudonym_key or str(key_file("pseudonym.key"))))
    except PlayheadError:
        return None


@dataclass(frozen=True)
class PackedRules:
    """Rules in a form that always pickles and unpickles, whatever functions they hold."""

    names: tuple[str, ...]
    texts: tuple[str, ...] = field(repr=False)
    functions: tuple[bytes, ...] = field(repr=False)
    token: str

    @classmethod
    def of(cls, redaction: Redaction) -> PackedRules:
        rules, functions, token = redaction.rules, [], os.urandom(8).hex()
        for function in rules.functions:
            with contextlib.suppress(Exception):
                functions.append(pickle.dumps(function))
        if rules.functions:
            _sent[token] = rules
        texts = tuple(item for item in rules.items if isinstance(item, str))
        return cls((*rules.names, *redaction.missing), texts, tuple(functions), token)

    def unpacked(self, at_hand: Rules) -> tuple[Rules, tuple[str, ...]]:
        """The rules, and the names of those that this process lacks."""
        if self.token in _sent:
            return rules_named(self.names, _sent[self.token])
        functions = []
        for pickled in self.functions:
            with contextlib.suppress(Exception):
                functions.append(pickle.loads(pickled))
        arrived = Rules.parse([*self.texts, *functions])
        return rules_named(self.names, joined(arrived, Rules(functions=at_hand.functions)))
