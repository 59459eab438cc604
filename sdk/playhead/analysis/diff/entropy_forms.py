"""Recognises a clock or random value in text, in the formats that programs commonly give it.

A value appears in an edit only if A's value is in A's words and B's value is in B's, in the same
format. Checking one side alone would blame the clock when new code adds a timestamp to a prompt.
Each `_as_` function yields a key for every format in which it finds one of the values.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import combinations
from typing import NamedTuple

from playhead.analysis.diff.changes import WordEdit
from playhead.envelope.values import Json

_NUMBER = re.compile(r"\d{1,40}(?:\.\d{1,40})?(?:e-\d\d?)?")
_PIECE = re.compile(r"\d+|[^\W\d_]+")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?")
_TIME_WORDS = re.compile(
    r"elapsed|took|latency|duration|second|time(?!out|s)|(?<![a-z])(?:[mnuµ]?s|secs?)\b", re.I
)
_EPOCH = datetime(1970, 1, 1)
_SCALES = (1, 1e3, 1e6, 1e9)
_FIELD_STARTS = (0, 2, 4, 6, 8, 10, 12, 14)
_RANGES = ((0, 2), (-1, 1), (0, 5), (1, 2), (1, 5), (1, 10), (1, 100), (0.5, 1), (0.5, 1.5))
_MAX_VALUES = 300
_MAX_FOR_INTERVALS = 24
_MAX_PIECES = 24
_MIN_BITS = 10


class Number(NamedTuple):
    """A number found in text, with the precision that it was written in."""

    value: float
    unit: float
    """The place value of its last digit: 0.01 for `3.14`."""
    digits: int

    def is_about(self, exact: float) -> bool:
        """Return whether rounding or truncating `exact` could give this number."""
        slack = abs(exact) * 1e-15
        return -self.unit / 2 - slack <= exact - self.value < self.unit + slack


def appears_in(source: str, old: Sequence[Json], new: Sequence[Json], edit: WordEdit) -> bool:
    """Return whether the values that A (`old`) and B (`new`) read from a source are in an edit."""
    texts = " ".join(edit.old), " ".join(edit.new)
    if not all(texts):
        return False
    old, new = _ends(old), _ends(new)
    # A recording may hold any value, even one that this source could not return.
    with suppress(TypeError, ValueError, OverflowError, LookupError, OSError):
        if source.startswith("uuid."):
            return bool(set(_as_uuid(old, texts[0])) & set(_as_uuid(new, texts[1])))
        if source == "random.getrandbits":
            return bool(set(_as_bits(old, texts[0])) & set(_as_bits(new, texts[1])))
        if source in ("random.random", "random.gauss"):
            return bool(set(_as_float(old, texts[0])) & set(_as_float(new, texts[1])))
        if is_clock(source):
            return _clock_shows(source, old, new, edit)
    return False


def is_clock(source: str) -> bool:
    return source.startswith(("time.", "date"))


def readable(source: str, value: Json) -> str:
    """Format a recorded clock or random value for a message."""
    with suppress(TypeError, ValueError, OverflowError, LookupError, OSError):
        if source.startswith("uuid."):
            return f"{value[0]:032x}"
        if source == "random.getrandbits":
            return str(_decode_bits(value)[1])
        if source.startswith("date") or (isinstance(value, list) and is_clock(source)):
            return _datetimes(source, value)[0].isoformat().removesuffix("T00:00:00")
    return "a state" if isinstance(value, list | dict) else str(value)


def _decode_bits(marked: int) -> tuple[int, int]:
    """Decode a stored `getrandbits` draw, whose top bit marks its width, into width and value."""
    width = marked.bit_length() - 1
    return width, marked ^ (1 << width)


def numbers(text: str) -> list[Number]:
    found = []
    for written in _NUMBER.findall(text)[:_MAX_PIECES]:
        digits, _, exponent = written.partition("e")
        unit = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
        found.append(Number(float(written), unit, len(digits.replace(".", "").lstrip("0"))))
    return found


def _ends(values: Sequence[Json], limit: int = _MAX_VALUES) -> Sequence[Json]:
    """Return the values, dropping those in the middle if there are more than `limit`."""
    half = limit // 2
    return values if len(values) <= limit else [*values[:half], *values[-half:]]


def _as_uuid(values: Sequence[Json], text: str) -> Iterator[Hashable]:
    text, size = text.lower().replace("-", ""), 4 if len(values) <= _MAX_PIECES else 6
    for number, _ in values:
        written = f"{number:032x}"
        forms = written[:size], written[-size:], str(number)[:6], str(number)[-6:]
        yield from (form for form, part in enumerate(forms) if part in text)


def _as_bits(values: Sequence[Json], text: str) -> Iterator[Hashable]:
    """Yield the formats in which `text` has a `getrandbits` draw. Small ones match too easily."""
    found = [int(each) for each in re.findall(r"\d{1,80}", text)[:_MAX_PIECES]]
    for width, value in map(_decode_bits, values):
        if width >= _MIN_BITS:
            # `randint` adds its lower bound.
            yield from ((width, number - value) for number in found if number >= value)
            if len(written := f"{value:x}") > 2 and written in text.lower():
                yield width, "hex"


def _as_float(values: Sequence[Json], text: str) -> Iterator[Hashable]:
    for number in numbers(text):
        ranges = [(0, 10**power) for power in range(10)] if number.digits >= 2 else []
        for low, high in [*ranges, *(_RANGES if number.digits >= 3 else ())]:
            spread = (abs(low + (high - low) * value) for value in values)
            if any(map(number.is_about, spread)):
                yield low, high


def _clock_shows(source: str, old: Sequence[Json], new: Sequence[Json], edit: WordEdit) -> bool:
    texts = " ".join(edit.old), " ".join(edit.new)
    seconds = [[_seconds(source, value) for value in side] for side in (old, new)]
    timed = bool(_TIME_WORDS.search(" ".join((*edit.context, *edit.old))))
    if set(_as_number(seconds[0], texts[0], timed)) & set(_as_number(seconds[1], texts[1], timed)):
        return True
    if "monotonic" in source or "perf_counter" in source:
        return False
    gaps = [b - a for a in seconds[0][:_MAX_FOR_INTERVALS] for b in seconds[1] if a != b]
    if any(abs(gap - moved) < unit for moved, unit in _shifts(*texts) for gap in gaps):
        return True
    pieces = [_PIECE.findall(text)[:_MAX_PIECES] for text in texts]
    if len(pieces[0]) == len(pieces[1]):
        changed = [(a, b) for a, b in zip(*pieces, strict=True) if a != b]
    else:
        changed = [(a, b) for a in pieces[0] for b in pieces[1] if a != b]
    fields = _date_fields(source, old), _date_fields(source, new)
    # A lone digit too often matches a day, month or hour, unless more of a date is next to it.
    if len(pieces[0]) == 1 and not any(word in fields[0] for word in edit.context):
        changed = [(a, b) for a, b in changed if min(len(a), len(b)) > 1]
    return any(fields[0].get(a, set()) & fields[1].get(b, set()) for a, b in changed)


def _as_number(seconds: Sequence[float], text: str, timed: bool) -> Iterator[Hashable]:
    """Yield the formats in which `text` has a clock reading, or the interval between two.

    `timed` means that a word such as "elapsed" is nearby, so even a short number may be an
    interval.
    """
    few = _ends(seconds, _MAX_FOR_INTERVALS)
    for number in numbers(text):
        for scale in _SCALES:
            if number.digits >= 3 and any(number.is_about(each * scale) for each in seconds):
                yield "reading", scale
            # A short number too often equals some interval by chance.
            if timed or number.digits >= 5:
                spans = (abs(late - early) * scale for early, late in combinations(few, 2))
                if any(map(number.is_about, spans)):
                    yield "interval", scale


def _shifts(old: str, new: str) -> Iterator[tuple[float, float]]:
    """Yield (difference, precision) in seconds for each timestamp that changed, in any zone."""
    for before, after in zip(_STAMP.findall(old), _STAMP.findall(new), strict=False):
        if before != after and len(before) == len(after):
            with suppress(ValueError):
                start, end = map(datetime.fromisoformat, (before, after))
                moved = (end - start).total_seconds()
                unit = {10: 86400, 16: 60, 19: 1}.get(len(before), 1e-3)
                # Runs made seconds apart do not explain another date.
                is_clear = abs(moved) >= 2 * unit or unit <= 1
                yield moved, unit if is_clear else unit / 2
    for a, b in zip(numbers(old), numbers(new), strict=False):
        for scale in _SCALES:
            if a.value != b.value and 1e9 < a.value / scale < 1e10:
                yield (b.value - a.value) / scale, max(a.unit / scale, 1e-3)


def _seconds(source: str, value: Json) -> float:
    if source.startswith("date") or isinstance(value, list):
        return (_datetimes(source, value)[0] - _EPOCH).total_seconds()
    return float(value / 1e9 if source.endswith("_ns") else value)


def _datetimes(source: str, value: Json) -> list[datetime]:
    """Return the datetimes that a clock reading may be shown as: as read, or UTC and local time."""
    if isinstance(value, list):
        return [datetime(*value[:6])]
    if source == "date.today":
        return [datetime.fromordinal(value)]
    if source.startswith("datetime."):
        read = _EPOCH + timedelta(microseconds=value // 2)
        if not source.endswith("(tz)"):
            return [read]
    else:
        read = _EPOCH + timedelta(seconds=_seconds(source, value))
    return [read, read.replace(tzinfo=UTC).astimezone()]


def _date_fields(source: str, values: Sequence[Json]) -> dict[str, set[Hashable]]:
    """Format clock readings as date fields, and map each text, such as `Mon`, to its formats."""
    found: dict[str, set[Hashable]] = {}
    for moment in (each for value in values for each in _datetimes(source, value)):
        digits = f"{moment:%Y%m%d%H%M%S%f}"
        forms: dict[Hashable, str] = {
            (start, stop): digits[start:stop]
            for start in _FIELD_STARTS
            for stop in (4, 6, 8, 10, 12, 14, 17, 20)
            if stop > start
        }
        forms |= {code: f"{moment:%{code}}" for code in "AaBbIpj"}
        forms |= {"day": str(moment.day), "month": str(moment.month), "hour": str(moment.hour)}
        forms["microsecond"] = str(moment.microsecond)
        for form, text in forms.items():
            found.setdefault(text, set()).add(form)
    return found
