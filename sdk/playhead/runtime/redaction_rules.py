"""Builds the redaction from the settings, and passes its rules on to child processes."""

from __future__ import annotations

import contextlib
import os
import pickle
from dataclasses import dataclass, field, replace
from typing import Any

from playhead.boundary.scope import NULL_SCOPE, active_node, active_scope, inside
from playhead.boundary.warning_log import warn_once
from playhead.recorder.open_node import OpenNode
from playhead.recorder.recorder import Recorder
from playhead.recorder.redaction import Pseudonym, Redaction, joined, rules_named
from playhead.runtime.settings import Settings
from playhead.runtime.setup_errors import warn_or_raise
from playhead_exporter.errors import PlayheadError
from playhead_exporter.redact import Pseudonyms, Rules, pseudonym_key

_rules_by_token: dict[str, Rules] = {}
"""Packed rules by `PackedRules.token`. A forked worker finds their unpicklable functions here."""
_pseudonyms_by_key_file: dict[str, Pseudonym] = {}


def redaction_for(settings: Settings, missing: tuple[str, ...] = ()) -> Redaction:
    """Return the settings' redaction, creating the user's pseudonym key if one is needed."""
    if not (settings.redact or settings.pseudonym_key):
        return Redaction(missing=missing)
    return Redaction(settings.redact, _pseudonyms(settings), missing)


def _pseudonyms(settings: Settings) -> Pseudonym:
    """Return the function that makes pseudonyms. It keeps its key if the key file is deleted."""
    if settings.pseudonym_key:
        return Pseudonyms(pseudonym_key(settings.pseudonym_key))
    path = _own_key_file()
    if path not in _pseudonyms_by_key_file or os.path.exists(path):
        try:
            _pseudonyms_by_key_file[path] = Pseudonyms(pseudonym_key())
        except PlayheadError as error:
            warn_or_raise(settings, error, "This process makes pseudonyms with a key of its own.")
            _pseudonyms_by_key_file.setdefault(path, Pseudonyms(os.urandom(32)))
    return _pseudonyms_by_key_file[path]


def _own_key_file() -> str:
    from playhead_exporter.log.keys import key_file

    return str(key_file("pseudonym.key"))


def with_earlier_rules(settings: Settings, earlier: Settings | None) -> Settings:
    """Merge in the redaction rules of an earlier `init()`, and apply them to the current run."""
    if earlier is not None and earlier.redact:
        # Functions are not carried over, or a notebook or a reload would pile up old versions.
        rules = joined(replace(earlier.redact, functions=()), settings.redact)
        key = settings.pseudonym_key or earlier.pseudonym_key
        settings = replace(settings, redact=rules, pseudonym_key=key)
        for name in earlier.redact.names:
            if name.startswith("function:") and name not in rules.names:
                warn_once(f"init() was called again without the redaction rule {name}, which ends")
    scope = active_scope()
    recorder = getattr(scope, "run_owner", scope)
    if isinstance(recorder, Recorder):  # It may stay in use, as the pytest plugin's does.
        _add_to_recorder(recorder, settings)
    if isinstance(node := active_node(), OpenNode) and isinstance(recorder, Recorder):
        redactor = node.run.redactor
        if redactor.redaction.rules != recorder.redaction.rules:
            redactor.add(recorder.redaction)
            warn_once(
                "init(redact=...) came during a run, and its rules do not reach what was stored "
                "before. Call it earlier, or put them in [tool.playhead]."
            )
    return settings


def _add_to_recorder(recorder: Recorder, settings: Settings) -> None:
    before = recorder.redaction
    if (rules := joined(before.rules, settings.redact)) == before.rules:
        return
    with inside(NULL_SCOPE):
        pseudonym = before.pseudonym or redaction_for(settings).pseudonym
        recorder.redaction = replace(before, rules=rules, pseudonym=pseudonym)
        packed = PackedRules.of(recorder.redaction)
    child_context_for: Any = recorder.child_context_for
    recorder.child_context_for = lambda link: replace(child_context_for(link), rules=packed)


def existing_pseudonyms(settings: Settings) -> Pseudonym | None:
    """Return the pseudonym function, or None if its key cannot be read. Never creates a key."""
    try:
        return Pseudonyms(pseudonym_key(settings.pseudonym_key or _own_key_file()))
    except PlayheadError:
        return None


@dataclass(frozen=True)
class PackedRules:
    """Redaction rules in a form that always pickles. Functions that do not pickle are left out."""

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
            _rules_by_token[token] = rules
        texts = tuple(item for item in rules.items if isinstance(item, str))
        return cls((*rules.names, *redaction.missing), texts, tuple(functions), token)

    def unpacked(self, local_rules: Rules) -> tuple[Rules, tuple[str, ...]]:
        """Return the rules, and the names of those that are unavailable in this process.

        A function that could not be pickled is looked for by name in `local_rules`.
        """
        if self.token in _rules_by_token:
            return rules_named(self.names, _rules_by_token[self.token])
        functions = []
        for pickled in self.functions:
            with contextlib.suppress(Exception):
                functions.append(pickle.loads(pickled))
        arrived = Rules.parse([*self.texts, *functions])
        return rules_named(self.names, joined(arrived, Rules(functions=local_rules.functions)))
