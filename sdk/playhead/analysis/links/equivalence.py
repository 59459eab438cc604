"""Whether what a model said or was told is the value that a tool had: yes, no, or cannot tell."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from playhead.analysis.links import normalize
from playhead.analysis.links.normalize import Form, Member, Record, Spelled, Unordered, Unread
from playhead.envelope.difference import Difference, Path, path_text
from playhead_exporter.redact.markers import MARKER
from playhead_exporter.redact.pseudonyms import PSEUDONYM

ABSENT = Unread("nothing")

_NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?\s*|-?(?i:inf(inity)?|nan)")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_JOINT = re.compile(r"[\s,;]*")
_SERIALISED = re.compile(r"""\s*(?:[\[{]\s*["'\[{\d]|\w+\(\w+=|\w+=)""")
_MOMENTS = ("date", "time", "datetime")
_REDACTED = "part of it is redacted"


@dataclass(frozen=True)
class Mismatch:
    path: Path
    said: Form
    """The model's side: what it asked for, or what its prompt holds."""
    actual: Form
    """The tool's side."""
    doubt: str = ""
    """Why the two may be the same after all. Empty if they differ for certain."""

    def words(self, said: str, actual: str) -> str:
        """Both sides after these labels, with the changed words marked."""
        place = f"at {path_text(self.path)}, " if self.path else ""
        if self.doubt:
            return f"{place}{self.doubt}"
        old, new = (
            "" if side is ABSENT else normalize.as_written(side) or '""'
            for side in (self.actual, self.said)
        )
        had, told = Difference((), old, new).lines()
        return f"{place}{actual} {had or 'nothing'}, but {said} {told or 'nothing'}"


def worst(outcomes: Iterable[Mismatch | None]) -> Mismatch | None:
    """Where all must hold: the first certain difference, else the first doubt."""
    doubted = None
    for outcome in outcomes:
        if outcome and not outcome.doubt:
            return outcome
        doubted = doubted or outcome
    return doubted


def best(outcomes: Iterable[Mismatch | None]) -> Mismatch | None:
    """Where one is enough: a match, else the first doubt, else the most precise difference."""
    found = []
    for outcome in outcomes:
        if outcome is None:
            return None
        found.append(outcome)
    return max(found, key=lambda each: (bool(each.doubt), len(each.path)))


def compare(said: Form, actual: Form, path: Path = (), *, asked: bool = False) -> Mismatch | None:
    """None if they are the same but for type and spelling.

    With `asked`, `actual` was made from `said`, as arguments are. Otherwise it is the other way.
    """

    def mismatch(doubt: str = "") -> Mismatch:
        return Mismatch(path, said, actual, doubt)

    if len(path) > normalize.DEEPEST:
        return mismatch("it is nested too deeply")
    if unread := next((side for side in (actual, said) if isinstance(side, Unread)), None):
        return mismatch(f"the recording does not show the content of {unread}")
    if isinstance(actual, Member):
        is_named = isinstance(said, str) and _bare(said) in (_bare(actual.name), _bare(str(actual)))
        return None if is_named else mismatch(f"the value of {actual} is not stored")
    if isinstance(said, str) and isinstance(actual, str):
        return _texts(said, actual, path, asked)
    if any(isinstance(side, str) and MARKER.fullmatch(_masked(side)) for side in (said, actual)):
        return mismatch(_REDACTED)
    if isinstance(said, dict) and isinstance(actual, dict):
        return worst(_members(said, actual, path, asked))
    if isinstance(said, list) and isinstance(actual, Record) and len(said) == len(actual):
        actual = list(actual.values())  # A named tuple
    if isinstance(said, list) and isinstance(actual, list):
        return _items(said, actual, path, asked)
    if isinstance(said, str) and isinstance(actual, dict | list):
        return _written_out(said, actual, path, asked)
    if isinstance(said, dict | list) and isinstance(actual, str):
        parsed = normalize.of_text(actual)
        return mismatch() if parsed is actual else compare(said, parsed, path, asked=asked)
    if isinstance(actual, Record) and list(actual) == ["root"]:
        return compare(said, actual["root"], path, asked=asked)
    if _same_scalars(said, actual):
        return None
    if isinstance(actual, Spelled) and actual.tag in _MOMENTS:
        return mismatch(f"the {actual.tag} is written in a form that is not known")
    return mismatch()


def _bare(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _same_scalars(one: Form, other: Form) -> bool:
    if one is None or other is None:
        return one in (None, "None", "null") and other in (None, "None", "null")
    if isinstance(one, dict | list) or isinstance(other, dict | list):
        return False
    if isinstance(one, bool) or isinstance(other, bool):
        return _TRUTHS.get(str(one).lower()) is _TRUTHS.get(str(other).lower())
    first, second = number(one), number(other)
    if first is None or second is None:
        return False
    return first == second or (first.is_nan() and second.is_nan())


def number(value: Form) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    if isinstance(value, int):
        return Decimal(value)
    return Decimal(text) if len(text := str(value)) < 999 and _NUMBER.fullmatch(text) else None


def _texts(said: str, actual: str, path: Path, asked: bool) -> Mismatch | None:
    if said == actual:
        return Mismatch(path, said, actual, _REDACTED) if MARKER.search(said) else None
    if isinstance(actual, Spelled):
        if actual.tag in _MOMENTS:
            return _moments(said, actual, path)
        if actual.tag == "decimal" and _same_scalars(said, actual):
            return None
        if actual.tag == "uuid" and _bare(said) == _bare(actual):
            return None
        if ("path" in actual.tag or "url" in actual.tag) and _trimmed(said) == _trimmed(actual):
            return None
    # Text that has been through `json.dumps`, or was parsed and written out again.
    if said[:1] in ('"', "'", "{", "[", "b") and (parsed := normalize.of_text(said)) is not said:
        if parsed == actual and not MARKER.search(actual):
            return None
        if isinstance(parsed, str | dict | list):
            return compare(parsed, actual, path, asked=asked)
    return Mismatch(path, said, actual, _REDACTED if _alike_but_redacted(said, actual) else "")


def _trimmed(address: str) -> str:
    return address.removeprefix("./").rstrip("/")


def _moments(said: str, actual: Spelled, path: Path) -> Mismatch | None:
    kind = datetime.time if actual.tag == "time" else datetime.datetime
    with suppress(ValueError):
        same = kind.fromisoformat(said) == kind.fromisoformat(actual)
        return None if same else Mismatch(path, said, actual)
    return Mismatch(path, said, actual, f"the {actual.tag} is written in a form that is not known")


def _masked(text: str) -> str:
    return PSEUDONYM.sub("[REDACTED:personal]", text)


def _alike_but_redacted(one: str, other: str) -> bool:
    """A rule may find a secret on one side only, where a field's name gives it away."""
    fewer, more = sorted((MARKER.split(_masked(one)), MARKER.split(_masked(other))), key=len)
    if len(fewer) == len(more):
        # Two pseudonyms in one place stand for two values.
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


def _members(
    said: dict[str, Form], actual: dict[str, Form], path: Path, asked: bool
) -> Iterable[Mismatch | None]:
    is_record = isinstance(actual, Record)
    if is_record and list(actual) == ["root"] and "root" not in said:
        yield compare(said, actual["root"], path, asked=asked)
        return
    if is_record:
        own = {_bare(name): name for name in actual if name not in said}
        said = {own.get(_bare(name), name): value for name, value in said.items()}
    stated = actual.stated if isinstance(actual, Record) else None
    for name in {**actual, **said}:
        here = (*path, name)
        if name in said and name in actual:
            yield compare(said[name], actual[name], here, asked=asked)
        elif said.get(name) is None and actual.get(name) is None:
            continue
        elif stated is None or name in stated or name in said:
            doubt = "its class may rename, hide or fill in this field" if is_record else ""
            if asked and name in actual and stated is not None and said.keys() <= actual.keys():
                doubt = ""
            if MARKER.search(name):
                doubt = _REDACTED
            yield Mismatch(here, said.get(name, ABSENT), actual.get(name, ABSENT), doubt)


def _items(said: list[Form], actual: list[Form], path: Path, asked: bool) -> Mismatch | None:
    if isinstance(actual, Unordered):
        said = list({normalize.as_written(item): item for item in said}.values())
        said, actual = sorted(said, key=_order), sorted(actual, key=_order)
    if len(said) != len(actual):
        return Mismatch(path, said, actual)
    return worst(
        compare(one, other, (*path, place), asked=asked)
        for place, (one, other) in enumerate(zip(said, actual, strict=True))
    )


def _order(item: Form) -> str:
    return (item.name if isinstance(item, Member) else normalize.as_written(item)).casefold()


def _written_out(said: str, actual: Form, path: Path, asked: bool) -> Mismatch | None:
    """Text against a list or an object."""
    if isinstance(actual, list) and _is_joined(said, actual) and not MARKER.search(said):
        return None
    if (parsed := normalize.of_text(said)) is not said:
        return compare(parsed, actual, path, asked=asked)
    inside = list(normalize.within(actual))
    doubt = ""
    if any(isinstance(each, Unread) for each in inside):
        doubt = "the recording does not show all of its content"
    elif _has_whole(said, actual):
        doubt = ""
    elif MARKER.search(said):
        doubt = _REDACTED
    elif not _SERIALISED.match(said):
        scalars = [str(each) for each in normalize.leaves(actual) if each not in (None, "")]
        if any(isinstance(each, Record) for each in inside) or _has_all(said, scalars):
            doubt = "it is laid out as text in a form that is not known"
    return Mismatch(path, said, actual, doubt)


def _is_joined(text: str, pieces: list[Form]) -> bool:
    place = 0
    for piece in pieces:
        found = text.find(piece, place) if isinstance(piece, str) else -1
        if found < 0 or not _JOINT.fullmatch(text, place, found):
            return False
        place = found + len(piece)
    return not text[place:].strip()


def _has_whole(text: str, actual: Form) -> bool:
    """Whether the text is the value, written out, with something before or after it."""
    opening, closing = "[]" if isinstance(actual, list) else "{}"
    inner = text[text.find(opening) : text.rfind(closing) + 1]
    parsed = normalize.of_text(inner)
    return isinstance(parsed, dict | list) and compare(parsed, actual) is None


def _has_all(text: str, scalars: list[str]) -> bool:
    words = set(re.findall(r"\w+", text.casefold()))
    return bool(scalars) and words.issuperset(re.findall(r"\w+", " ".join(scalars).casefold()))
