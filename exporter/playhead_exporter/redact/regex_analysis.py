"""Static checks of a user's regular expression: whether it is safe to store, and safe to run."""

import re
from collections.abc import Iterator
from re import _parser  # type: ignore[attr-defined]
from typing import Any

_FLAGS = {"a": re.ASCII, "i": re.I, "m": re.M, "s": re.S, "x": re.X}
_REPEATS = ("MAX_REPEAT", "MIN_REPEAT", "POSSESSIVE_REPEAT")
_LONGEST_SOURCE = 1000
# Backtracking is estimated as the number of ways to match at one position. An unbounded repeat
# counts as _OPEN ways, so two that can match the same characters exceed the limit.
_OPEN = 256
_MAX_WAYS = _OPEN * 32
_SAMPLE = "".join(map(chr, range(128))) + "\xa0é٣中€"


def source_of(pattern: re.Pattern[str]) -> str:
    """Return a pattern's source with its flags written inline, as in `(?i)abc`."""
    missing = pattern.flags & ~_flags_in(pattern.pattern)
    letters = "".join(letter for letter, flag in _FLAGS.items() if missing & flag)
    return f"(?{letters}){pattern.pattern}" if letters else pattern.pattern


def _flags_in(source: str) -> int:
    opening = re.match(r"(?:\(\?[aiLmsux]+\))+", source)
    return sum(flag for letter, flag in _FLAGS.items() if opening and letter in opening[0])


def reveals_matches(pattern: re.Pattern[str]) -> bool:
    """Whether a pattern's source reveals text that it removes, as a list of names does."""
    tree = _parser.parse(pattern.pattern, pattern.flags)
    groups = [argument[3] for kind, argument in _all(tree) if kind == "SUBPATTERN" and argument[0]]
    has_comment = "(?#" in pattern.pattern or (pattern.flags & re.X and "#" in pattern.pattern)
    return bool(has_comment) or not all(map(_varies, [tree, *groups]))


def _varies(tree: Any) -> bool:
    """Whether every match of a parsed pattern has a part that its source does not spell out."""
    for operator, argument in tree:
        kind = operator.name
        if kind == "ANY" or (kind in ("IN", "NOT_LITERAL") and _is_wide(operator, argument)):
            return True
        if kind == "BRANCH" and all(map(_varies, argument[1])):
            return True
        is_needed = kind in ("SUBPATTERN", "ATOMIC_GROUP") or (kind in _REPEATS and argument[0])
        if is_needed and _varies(_inside(kind, argument)[0]):
            return True
    return False


def _is_wide(operator: Any, argument: Any) -> bool:
    return sum(map(str.isalnum, _characters(operator, argument))) > 4


def is_cheap(pattern: re.Pattern[str]) -> bool:
    """Whether a pattern backtracks little enough to be safe to run from an untrusted recording."""
    if len(pattern.pattern) > _LONGEST_SOURCE:
        return False
    return _ways(_parser.parse(pattern.pattern, pattern.flags)) <= _MAX_WAYS


def _ways(tree: Any) -> int:
    """Estimate the number of ways in which a parsed pattern can match at one position."""
    ways = 1
    items = list(tree)
    for position, (operator, argument) in enumerate(items):
        kind = operator.name
        if kind.startswith("GROUPREF"):
            return _MAX_WAYS + 1
        inner = sum(map(_ways, _inside(kind, argument))) or 1
        if kind in _REPEATS:
            least, most, body = argument
            if least > _OPEN or (most > 1 and body.getwidth()[0] == 0):
                return _MAX_WAYS + 1
            inner **= min(most, 32)
            if not _stops_at(body, items[position + 1 : position + 2]):
                inner *= min(most - least + 1, _OPEN)
        ways = min(ways * inner, _MAX_WAYS + 1)
    return ways


def _stops_at(body: Any, following: list[Any]) -> bool:
    """Whether repeating `body` cannot backtrack, as it shares no character with the next item."""
    if len(body) != 1 or not following:
        return False
    operator, argument = following[0]
    if operator.name in _REPEATS and argument[0] and len(argument[2]) == 1:
        operator, argument = argument[2][0]
    repeated, after = _characters(*body[0]), _characters(operator, argument)
    return bool(repeated and after) and repeated.isdisjoint(after)


def _characters(operator: Any, argument: Any) -> set[str]:
    """Return the characters of `_SAMPLE` that a one-character item may match, ignoring case."""
    kind = operator.name
    if kind == "LITERAL":
        return {chr(argument).lower()} if argument < 128 else set(_SAMPLE[128:] + "iks")
    if kind == "RANGE":
        low, high = argument
        found = {character.lower() for character in _SAMPLE[low : min(high + 1, 128)]}
        return found | set(_SAMPLE[128:] + "iks") if high >= 128 else found
    if kind == "CATEGORY":
        letter = argument.name.rpartition("_")[2][0]
        escape = letter if "_NOT_" in argument.name else letter.lower()
        return set(re.findall(f"\\{escape}", _SAMPLE.lower()))
    if kind == "IN" and argument[0][0].name != "NEGATE":
        return set().union(*(_characters(*item) for item in argument))
    return set(_SAMPLE.lower()) if kind in ("IN", "ANY", "NOT_LITERAL") else set()


def _inside(kind: str, argument: Any) -> list[Any]:
    if kind in (*_REPEATS, "SUBPATTERN", "ASSERT", "ASSERT_NOT"):
        return [argument[-1]]
    if kind == "BRANCH":
        return list(argument[1])
    return [argument] if kind == "ATOMIC_GROUP" else []


def _all(tree: Any) -> Iterator[tuple[str, Any]]:
    for operator, argument in tree:
        yield operator.name, argument
        for inner in _inside(operator.name, argument):
            yield from _all(inner)
