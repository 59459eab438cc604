"""Applies the rules for personal data to plain text and to single values."""

from collections.abc import Callable, Iterable

from playhead_exporter.redact.edits import Edit, apply_edits, merge_edits
from playhead_exporter.redact.markers import MARKER
from playhead_exporter.redact.paths import FieldPaths
from playhead_exporter.redact.patterns import Pattern, whole_words
from playhead_exporter.redact.personal import accounts
from playhead_exporter.redact.personal.custom import matched_by, removed_by
from playhead_exporter.redact.personal.emails import find_emails
from playhead_exporter.redact.personal.escapes import unescaped, with_form_spaces
from playhead_exporter.redact.personal.field_text import find_fields
from playhead_exporter.redact.personal.known_values import LearntValues
from playhead_exporter.redact.personal.phones import find_phones, is_named_phone
from playhead_exporter.redact.pseudonyms import PSEUDONYM
from playhead_exporter.redact.rules import Rules
from playhead_exporter.redact.secrets.blobs import without_blobs

_FINDERS: dict[str, Callable[[str], Iterable[tuple[int, int]]]] = {
    "email": find_emails,
    "iban": accounts.find_ibans,
    "card": accounts.find_cards,
    "ssn": accounts.find_ssns,
    "phone": find_phones,
}
_NAMED = {"card": accounts.is_named_card, "phone": is_named_phone, "ssn": accounts.is_named_ssn}
_DIGITS = Pattern(r"\d\d")
_ENCODED_AT = Pattern(r"%(?:25)?40")
_MAX_LISTED = 10_000
# Masks text that is already matched. Unicode reserves this code point for a program's own use.
_MASK = "\ufdd0"
_REPLACEMENT = Pattern(f"{PSEUDONYM.pattern}|{MARKER.pattern}")
_FREE = Pattern(rf"[^{_MASK}\s](?:[^{_MASK}]*[^{_MASK}\s])?")


class _Matches:
    """The matches in one text, as (rule, value, start, end). Earlier rules take precedence."""

    def __init__(self, text: str) -> None:
        self.found: list[tuple[str, str, int, int]] = []
        self.rest = text
        """The text at the same length, with pseudonyms, markers and matches masked."""
        if "redacted-" in text or "[REDACTED:" in text:
            self.rest = _REPLACEMENT.re.sub(lambda match: _MASK * len(match[0]), text)

    def add(self, rule: str, spans: Iterable[tuple[int, int]]) -> None:
        """Record under `rule` the (start, end) ranges, minus earlier matches and outer spaces."""
        blanks: list[Edit] = []
        for start, end, _ in merge_edits(Edit(start, end, "") for start, end in spans):
            is_cut = self.rest.find(_MASK, start, end) >= 0
            for free in _FREE.re.finditer(self.rest, start, end):
                if not is_cut or any(map(str.isalnum, free[0])):
                    self.found.append((rule, free[0], *free.span()))
                    blanks.append(Edit(*free.span(), _MASK * len(free[0])))
        self.rest = apply_edits(self.rest, blanks)


class PersonalDetector:
    """Finds personal data by the user's rules, and replaces it with pseudonyms.

    Values found by context are remembered and removed from other text too. Each new one calls
    `on_learning`.
    """

    def __init__(
        self, rules: Rules, pseudonym: Callable[[str, str], str], on_learning: Callable[[], None]
    ) -> None:
        self._rules, self._pseudonym = rules, pseudonym
        self._learnt = LearntValues(on_learning)
        self.paths = FieldPaths(rules.fields)
        self.reads_names = bool(self.paths) or not _NAMED.keys().isdisjoint(rules.kinds)
        self.issued: set[str] = set()

    def find(self, text: str) -> list[Edit]:
        """Return edits that redact `text`. If there are any, the result must be searched again."""
        if not text or text.isspace():
            return []
        if self.paths and (edits := self._fields(text)):
            return edits
        meant, original = unescaped(with_form_spaces(text))
        edits = self._edits(text, self._matches(meant, self._rules.kinds), original)
        if not edits and meant != text:  # C:\\users\\nancy has no line break in it
            edits = self._edits(text, self._matches(text, ()), int)
        return edits

    def field(self, value: str) -> str:
        """Return the pseudonym for the whole value of a field that a path selects."""
        if not value.strip() or _REPLACEMENT.re.fullmatch(value):
            return value
        # An address has one pseudonym, whether it is met in a field or in prose.
        whole = [(0, len(value))]
        rule = next((k for k in self._rules.kinds if list(_FINDERS[k](value)) == whole), "field")
        self._learnt.learn(rule, value)
        return self._issue(rule, value)

    def named(self, kind: str, value: str) -> str:
        """Return a pseudonym if `value` is of the `kind` that its key suggests, else `value`."""
        if kind not in self._rules.kinds or not _NAMED[kind](value):
            return value
        self._learnt.learn(kind, value)
        return self._issue(kind, value)

    def _fields(self, text: str) -> list[Edit]:
        edits: list[Edit] = []
        for start, end, value in sorted(find_fields(self.paths, text)):
            if (not edits or start >= edits[-1].end) and (new := self.field(value)) is not value:
                edits.append(Edit(start, end, _written_like(text[start:end], new)))
        return edits

    def _matches(self, text: str, kinds: Iterable[str]) -> _Matches:
        matches = _Matches(text)
        has_digits = _DIGITS.re.search(text)
        for kind in kinds:
            if "@" in text if kind == "email" else has_digits:
                rest, original = without_blobs(matches.rest)
                spans = [(original(start), original(end)) for start, end in _FINDERS[kind](rest)]
                matches.add(kind, spans)
                for start, end in spans if kind in _NAMED else ():
                    value = text[start:end]
                    if not any(_FINDERS[kind](value)):  # known only by the words before it
                        self._learnt.learn(kind, value)
        for rule, value in self._learnt.within(text):
            matches.add(rule, whole_words(value, matches.rest))
        for pattern in self._rules.patterns:
            matches.add("pattern", matched_by(pattern, matches.rest))
        for function in self._rules.functions:
            matches.add("function", removed_by(function, text))
        return matches

    def _edits(self, text: str, matches: _Matches, original: Callable[[int], int]) -> list[Edit]:
        edits = []
        for rule, value, start, end in matches.found:
            start, end = original(start), original(end)
            edits.append(Edit(start, end, _written_like(text[start:end], self._issue(rule, value))))
        return edits

    def _issue(self, rule: str, value: str) -> str:
        pseudonym = self._pseudonym(rule, value)
        if len(self.issued) < _MAX_LISTED:
            self.issued.add(pseudonym)
        return pseudonym


def _written_like(original: str, pseudonym: str) -> str:
    """Percent-encode a pseudonym's @ if `original` did, to match the request in a replay."""
    at = _ENCODED_AT.re.search(original) if "@" not in original else None
    return pseudonym.replace("@", at[0]) if at else pseudonym
