"""Runs the user's own redaction functions and patterns, and works out what each removes."""

import re
from collections.abc import Iterator
from itertools import accumulate
from types import CoroutineType

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.rules import Function, RuleFailedError, function_name

# Words of scripts that put spaces between them, and any other character by itself.
_TOKEN = Pattern(r"(?s)[A-Za-z0-9\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f]+|.")


def removed_by(function: Function, text: str) -> Iterator[tuple[int, int]]:
    """Call the user's function on `text`, and yield (start, end) of each part that it changed."""
    result = _called(function, text)
    if result == text:
        return
    old, new = _TOKEN.re.findall(text), _TOKEN.re.findall(result)
    starts = [0, *accumulate(map(len, old))]
    here = there = 0
    while here < len(old):
        if there < len(new) and old[here] == new[there]:
            here, there = here + 1, there + 1
        else:
            start = starts[here]
            here, there = _next_agreement(old, here, new, there)
            yield start, starts[here]


def _called(function: Function, text: str) -> str:
    try:
        result: object = function(text)
    except Exception as error:
        problem = f"raised {type(error).__name__}"
    else:
        if isinstance(result, str):
            return result
        if isinstance(result, CoroutineType):
            result.close()
        problem = f"returned {type(result).__name__}, not text"
    # Raised out here so as not to carry the function's exception, which may quote the text.
    raise RuleFailedError(f"the redaction rule {function_name(function)} {problem}.")


def _next_agreement(old: list[str], here: int, new: list[str], there: int) -> tuple[int, int]:
    """Return where `old` and `new` next share two tokens in a row. Unlike difflib, it is linear."""
    in_old: dict[tuple[str, ...], int] = {}
    in_new: dict[tuple[str, ...], int] = {}
    for step in range(max(len(old) - here, len(new) - there)):
        one = tuple(old[here + step : here + step + 2])
        other = tuple(new[there + step : there + step + 2])
        in_old.setdefault(one, here + step)
        in_new.setdefault(other, there + step)
        for pair in (one, other):
            if pair and pair in in_old and pair in in_new:
                return in_old[pair], in_new[pair]
    return len(old), len(new)


def matched_by(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each match, or of its group named `value` if that matched."""
    has_value = "value" in pattern.groupindex
    for match in pattern.finditer(text):
        yield match.span("value" if has_value and match["value"] is not None else 0)
