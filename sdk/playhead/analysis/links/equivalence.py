"""Compares a value in a model's request or prompt with what the tool got or returned.

Format is ignored. The result is None (the same), a `Mismatch`, or one with a `doubt` (unknown).
"""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from playhead.analysis.links import normalize
from playhead.analysis.links.normalize import EnumMember, Instance, Opaque, TypedText, Value
from playhead.envelope.difference import Difference, Path, path_text
from playhead_exporter.redact.markers import MARKER
from playhead_exporter.redact.pseudonyms import PSEUDONYM

ABSENT = Opaque("nothing")

_NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?\s*|-?(?i:inf(inity)?|nan)")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SEPARATOR = re.compile(r"[\s,;]*")
_SERIALISED = re.compile(r"""\s*(?:[\[{]\s*["'\[{\d]|\w+\(\w+=|\w+=)""")
_TIME_TAGS = ("date", "time", "datetime")
_REDACTED = "part of it is redacted"


@dataclass(frozen=True)
class Mismatch:
    """A place where a value in a model's request or prompt differs, or may, from the tool's."""

    path: Path
    claim: Value
    """The argument that the model asked for, or the tool result that its prompt contains."""
    actual: Value
    """The argument that the tool got, or the result that it returned."""
    doubt: str = ""
    """Why `claim` and `actual` may be equal after all. Empty if they differ for certain."""

    def describe(self, claim: str, actual: str) -> str:
        """Describe the mismatch, marking the changed words. The arguments label the two sides."""
        place = f"at {path_text(self.path)}, " if self.path else ""
        if self.doubt:
            return f"{place}{self.doubt}"
        old, new = (
            "" if side is ABSENT else normalize.to_text(side) or '""'
            for side in (self.actual, self.claim)
        )
        old_line, new_line = Difference((), old, new).lines()
        return f"{place}{actual} {old_line or 'nothing'}, but {claim} {new_line or 'nothing'}"


def worst(outcomes: Iterable[Mismatch | None]) -> Mismatch | None:
    """Return the first certain mismatch, else the first uncertain one, else None."""
    doubted = None
    for outcome in outcomes:
        if outcome and not outcome.doubt:
            return outcome
        doubted = doubted or outcome
    return doubted


def best(outcomes: Iterable[Mismatch | None]) -> Mismatch | None:
    """Return None if any outcome is a match, else an uncertain mismatch, else the deepest one."""
    found = []
    for outcome in outcomes:
        if outcome is None:
            return None
        found.append(outcome)
    return max(found, key=lambda each: (bool(each.doubt), len(each.path)))


def compare(
    claim: Value, actual: Value, path: Path = (), *, coerced: bool = False
) -> Mismatch | None:
    """Return None if two values are the same apart from type and format, else the mismatch.

    `coerced` means that `actual` was built from `claim`, as a tool's arguments are. Otherwise
    `claim` was built from `actual`, as a result in a prompt is.
    """

    def mismatch(doubt: str = "") -> Mismatch:
        return Mismatch(path, claim, actual, doubt)

    if len(path) > normalize.MAX_DEPTH:
        return mismatch("it is nested too deeply")
    if unread := next((side for side in (actual, claim) if isinstance(side, Opaque)), None):
        return mismatch(f"the recording does not show the content of {unread}")
    if isinstance(actual, EnumMember):
        names = _squashed(actual.name), _squashed(str(actual))
        is_named = isinstance(claim, str) and _squashed(claim) in names
        return None if is_named else mismatch(f"the value of {actual} is not stored")
    if isinstance(claim, str) and isinstance(actual, str):
        return _compare_texts(claim, actual, path, coerced)
    if any(isinstance(side, str) and MARKER.fullmatch(_masked(side)) for side in (claim, actual)):
        return mismatch(_REDACTED)
    if isinstance(claim, dict) and isinstance(actual, dict):
        return worst(_compare_members(claim, actual, path, coerced))
    if isinstance(claim, list) and isinstance(actual, Instance) and len(claim) == len(actual):
        actual = list(actual.values())  # A named tuple
    if isinstance(claim, list) and isinstance(actual, list):
        return _compare_items(claim, actual, path, coerced)
    if isinstance(claim, str) and isinstance(actual, dict | list):
        return _compare_serialised(claim, actual, path, coerced)
    if isinstance(claim, dict | list) and isinstance(actual, str):
        parsed = normalize.from_text(actual)
        return mismatch() if parsed is actual else compare(claim, parsed, path, coerced=coerced)
    if isinstance(actual, Instance) and list(actual) == ["root"]:
        return compare(claim, actual["root"], path, coerced=coerced)
    if _same_scalars(claim, actual):
        return None
    if isinstance(actual, TypedText) and actual.tag in _TIME_TAGS:
        return mismatch(f"the {actual.tag} is written in a form that is not known")
    return mismatch()


def _squashed(name: str) -> str:
    """Return a name in lower case, without its punctuation, spaces and underscores."""
    return re.sub(r"[\W_]+", "", name).casefold()


def _same_scalars(one: Value, other: Value) -> bool:
    if one is None or other is None:
        return one in (None, "None", "null") and other in (None, "None", "null")
    if isinstance(one, dict | list) or isinstance(other, dict | list):
        return False
    if isinstance(one, bool) or isinstance(other, bool):
        return _BOOLEANS.get(str(one).lower()) is _BOOLEANS.get(str(other).lower())
    first, second = number(one), number(other)
    if first is None or second is None:
        return False
    return first == second or (first.is_nan() and second.is_nan())


def number(value: Value) -> Decimal | None:
    """Return a number, or a text that is one, as a Decimal. Return None for anything else."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    if isinstance(value, int):
        return Decimal(value)
    return Decimal(text) if len(text := str(value)) < 999 and _NUMBER.fullmatch(text) else None


def _compare_texts(claim: str, actual: str, path: Path, coerced: bool) -> Mismatch | None:
    if claim == actual:
        return Mismatch(path, claim, actual, _REDACTED) if MARKER.search(claim) else None
    if isinstance(actual, TypedText):
        if actual.tag in _TIME_TAGS:
            return _compare_times(claim, actual, path)
        if actual.tag == "decimal" and _same_scalars(claim, actual):
            return None
        if actual.tag == "uuid" and _squashed(claim) == _squashed(actual):
            return None
        if ("path" in actual.tag or "url" in actual.tag) and _trimmed(claim) == _trimmed(actual):
            return None
    # Text that has been through `json.dumps`, or was parsed and written out again.
    may_be_literal = claim[:1] in ('"', "'", "{", "[", "b")
    if may_be_literal and (parsed := normalize.from_text(claim)) is not claim:
        if parsed == actual and not MARKER.search(actual):
            return None
        if isinstance(parsed, str | dict | list):
            return compare(parsed, actual, path, coerced=coerced)
    return Mismatch(path, claim, actual, _REDACTED if _alike_but_redacted(claim, actual) else "")


def _trimmed(address: str) -> str:
    return address.removeprefix("./").rstrip("/")


def _compare_times(claim: str, actual: TypedText, path: Path) -> Mismatch | None:
    kind = datetime.time if actual.tag == "time" else datetime.datetime
    with suppress(ValueError):
        same = kind.fromisoformat(claim) == kind.fromisoformat(actual)
        return None if same else Mismatch(path, claim, actual)
    return Mismatch(path, claim, actual, f"the {actual.tag} is written in a form that is not known")


def _masked(text: str) -> str:
    return PSEUDONYM.sub("[REDACTED:personal]", text)


def _alike_but_redacted(one: str, other: str) -> bool:
    """Return whether two texts are equal apart from the pieces that are redacted in either."""
    fewer, more = sorted((MARKER.split(_masked(one)), MARKER.split(_masked(other))), key=len)
    if len(fewer) == len(more):
        # Different pseudonyms in the same place mean different values.
        return MARKER.split(one) == MARKER.split(other)
    rest = "\0".join(fewer)
    if not (rest.startswith(more[0]) and rest.endswith(more[-1])):
        return False
    place = len(more[0])
    for piece in more[1:-1]:
        if (place := rest.find(piece, place)) < 0:
            return False
        place += len(piece)
    return True


def _compare_members(
    claim: dict[str, Value], actual: dict[str, Value], path: Path, coerced: bool
) -> Iterable[Mismatch | None]:
    is_record = isinstance(actual, Instance)
    if is_record and list(actual) == ["root"] and "root" not in claim:
        yield compare(claim, actual["root"], path, coerced=coerced)
        return
    if is_record:
        own = {_squashed(name): name for name in actual if name not in claim}
        claim = {own.get(_squashed(name), name): value for name, value in claim.items()}
    fields_set = actual.fields_set if isinstance(actual, Instance) else None
    for name in {**actual, **claim}:
        here = (*path, name)
        if name in claim and name in actual:
            yield compare(claim[name], actual[name], here, coerced=coerced)
        elif claim.get(name) is None and actual.get(name) is None:
            continue
        elif fields_set is None or name in fields_set or name in claim:
            doubt = "its class may rename, hide or fill in this field" if is_record else ""
            has_all_claimed = fields_set is not None and claim.keys() <= actual.keys()
            if coerced and name in actual and has_all_claimed:
                doubt = ""
            if MARKER.search(name):
                doubt = _REDACTED
            yield Mismatch(here, claim.get(name, ABSENT), actual.get(name, ABSENT), doubt)


def _compare_items(
    claim: list[Value], actual: list[Value], path: Path, coerced: bool
) -> Mismatch | None:
    if isinstance(actual, normalize.SetItems):
        claim = list({normalize.to_text(item): item for item in claim}.values())
        claim, actual = sorted(claim, key=_order), sorted(actual, key=_order)
    if len(claim) != len(actual):
        return Mismatch(path, claim, actual)
    return worst(
        compare(one, other, (*path, place), coerced=coerced)
        for place, (one, other) in enumerate(zip(claim, actual, strict=True))
    )


def _order(item: Value) -> str:
    return (item.name if isinstance(item, EnumMember) else normalize.to_text(item)).casefold()


def _compare_serialised(claim: str, actual: Value, path: Path, coerced: bool) -> Mismatch | None:
    """Compare a text in a model's request or prompt with the list or object that the tool had."""
    if isinstance(actual, list) and _is_joined(claim, actual) and not MARKER.search(claim):
        return None
    if (parsed := normalize.from_text(claim)) is not claim:
        return compare(parsed, actual, path, coerced=coerced)
    inside = list(normalize.walk(actual))
    doubt = ""
    if any(isinstance(each, Opaque) for each in inside):
        doubt = "the recording does not show all of its content"
    elif _has_whole(claim, actual):
        doubt = ""
    elif MARKER.search(claim):
        doubt = _REDACTED
    elif not _SERIALISED.match(claim):
        scalars = [str(each) for each in normalize.leaves(actual) if each not in (None, "")]
        if any(isinstance(each, Instance) for each in inside) or _has_all(claim, scalars):
            doubt = "it is laid out as text in a form that is not known"
    return Mismatch(path, claim, actual, doubt)


def _is_joined(text: str, pieces: list[Value]) -> bool:
    place = 0
    for piece in pieces:
        found = text.find(piece, place) if isinstance(piece, str) else -1
        if found < 0 or not _SEPARATOR.fullmatch(text, place, found):
            return False
        place = found + len(piece)
    return not text[place:].strip()


def _has_whole(text: str, actual: Value) -> bool:
    """Return whether a text contains the whole serialised value, with other text around it."""
    opening, closing = "[]" if isinstance(actual, list) else "{}"
    inner = text[text.find(opening) : text.rfind(closing) + 1]
    parsed = normalize.from_text(inner)
    return isinstance(parsed, dict | list) and compare(parsed, actual) is None


def _has_all(text: str, scalars: list[str]) -> bool:
    words = set(re.findall(r"\w+", text.casefold()))
    return bool(scalars) and words.issuperset(re.findall(r"\w+", " ".join(scalars).casefold()))
