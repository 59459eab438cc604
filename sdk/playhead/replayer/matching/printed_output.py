"""Compares what a command printed with what it printed in the recording."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate

from playhead.envelope import generated
from playhead.envelope.difference import Difference
from playhead.envelope.node import Node
from playhead.envelope.truncate import first_few
from playhead.recorder.printed_text import CUT
from playhead_exporter.redact import MARKER

_ESCAPE = re.compile(
    r"\x1b\[([0-9;?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b.|[\r\n\b]"
)
# Frames, rules and spinners depend on the terminal's width, and on the time.
_DRAWING = re.compile(r"[\u2500-\u259f\u2800-\u28ff]+")
_RULE = re.compile(r"([-=_*#~.])\1{3,}")
_VARYING = re.compile(
    rf"(?P<time>{generated.TIME})"
    r"|(?P<path>(?:/private)?(?:/var/folders/[\w+/-]+/T|/var/tmp|/tmp)/"
    r"(?:playhead-[\w-]+(?:/scratch)?/files/tmp/|pytest-of-\S+?/pytest-\d+/(?:popen-gw\d+/)?)?[\w.-]+)"
    r"|(?P<port>(?:(?<=localhost:)|(?<=\.\d:)|(?<=\]:)|(?<=\b[Pp]ort )|(?<=\bport=))\d{4,5}\b)"
    r"|(?P<pid>(?<=\b(?:pid|PID)[ =:])\d+)"
    r"|(?P<duration>\b\d+(?:\.\d+)?(?:e-\d+)? ?(?:[nuµm]?s|secs?|(?:milli)?seconds?|it/s)\b)"
    rf"|(?P<id>{generated.ID}|{generated.TOKEN}|\b[0-9a-f]{{7,}}\b)"
)
_WILDCARD = "\ufffc"
_MAX_LISTED = 3


@dataclass(frozen=True)
class OutputDiff:
    difference: Difference | None = None
    incidental: str = ""
    """A description of the differences that do not count, such as times, or else ""."""


def text_of(nodes: Iterable[Node]) -> str:
    pieces = sorted(each for node in nodes if not node.late for each in node.printed)
    return "".join(each.text for each in pieces)


def sorted_lines(nodes: Iterable[Node]) -> str:
    """Return the output's lines sorted, so that it does not matter which task printed first."""
    texts: defaultdict[tuple[str, str], str] = defaultdict(str)
    for node in nodes:
        for each in () if node.late else node.printed:
            texts[node.id, each.lane] += each.text
    lines = (line for text in texts.values() for line in as_shown(text).splitlines())
    return "\n".join(sorted(lines, key=lambda line: _VARYING.sub("", line).split()))


def compare(recorded: str, now: str, was_served: Callable[[str], bool]) -> OutputDiff:
    """Compare two outputs as a terminal shows them, apart from times, ids, ports and the like.

    `was_served(text)` says whether a recorded call returned that time or id. If so, a change in it
    counts.
    """
    if recorded == now:
        return OutputDiff()
    old, new = as_shown(recorded), as_shown(now)
    if CUT in recorded:
        old, new = old.rpartition(CUT.strip())[0], new.rpartition(CUT.strip())[0]
    new = _with_markers(old, new)
    if _same_but_for_wrapping(old, new):
        return OutputDiff()
    before, after = list(_VARYING.finditer(old)), list(_VARYING.finditer(new))
    is_aligned = len(before) == len(after)
    pairs = [(a, b) for a, b in zip(before, after, strict=False) if is_aligned and a[0] != b[0]]
    incidental = {a[0]: b[0] for a, b in pairs if _is_incidental(a, b, was_served)}
    is_all_incidental = is_aligned and all(_is_incidental(a, b, was_served) for a, b in pairs)
    if is_all_incidental and _same_but_for_wrapping(
        _VARYING.sub(_WILDCARD, old), _VARYING.sub(_WILDCARD, new)
    ):
        listed = [f"{a} is now {b}" for a, b in incidental.items()]
        return OutputDiff(incidental=first_few(listed, _MAX_LISTED))
    # Undo the incidental differences, so that the report shows one that counts.
    for a, b in reversed(pairs):
        if a[0] in incidental:
            new = new[: b.start()] + a[0] + new[b.end() :]
    return OutputDiff(Difference(("stdout",), old, new))


def as_shown(text: str) -> str:
    """Return text as a terminal would display it: without colours or overwritten text."""
    lines, row, is_at_start, end = [""], 0, False, 0
    for found in (*_ESCAPE.finditer(text), None):
        if plain := text[end : found.start() if found else None]:
            lines[row], is_at_start = plain if is_at_start else lines[row] + plain, False
        if found is None:
            break
        end, code, command = found.end(), found[0], found[2]
        if code == "\n":
            row, is_at_start = row + 1, True
            lines += [""] * (row == len(lines))
        elif code == "\b":
            lines[row] = lines[row][:-1]
        elif code == "\r" or command == "G":
            is_at_start = True
        elif command in ("A", "F"):
            row = max(row - (int(found[1]) if found[1].isdigit() else 1), 0)
        elif command == "K" and (found[1] == "2" or is_at_start):
            lines[row] = ""
    return _RULE.sub(r"\1\1\1", _DRAWING.sub(" ", "\n".join(lines)))


def _is_incidental(
    old: re.Match[str], new: re.Match[str], was_served: Callable[[str], bool]
) -> bool:
    if old.lastgroup != new.lastgroup:
        return False
    both = old[0] + new[0]
    if old.lastgroup == "id" and (both.isdigit() or both.isalpha()):
        return False  # Two numbers, or two words.
    return old.lastgroup not in ("id", "time") or not was_served(old[0])


def _with_markers(old: str, new: str) -> str:
    """Put the recorded redaction markers into `new`, since a replay may not learn every secret."""
    if "[REDACTED:" not in old:
        return new
    markers = {}
    for before, after in zip(old.split(), new.split(), strict=False):
        parts = MARKER.split(before)
        has_room = len(parts) == 2 and len(after) >= len("".join(parts)) + 8
        if has_room and after.startswith(parts[0]) and after.endswith(parts[1]):
            markers[after] = before
    return re.sub(r"\S+", lambda word: markers.get(word[0], word[0]), new)


def _same_but_for_wrapping(old: str, new: str) -> bool:
    """Whether two texts differ only in where their lines are broken. Other spaces count."""
    if "".join(old.split()) != "".join(new.split()):
        return False
    (old_gaps, old_breaks), (new_gaps, new_breaks) = _gaps(old), _gaps(new)
    return old_gaps - old_breaks <= new_gaps and new_gaps - new_breaks <= old_gaps


def _gaps(text: str) -> tuple[set[int], set[int]]:
    """Return the offsets of word ends and of line ends, counting only non-space characters."""
    lines = (len("".join(line.split())) for line in text.splitlines())
    return set(accumulate(map(len, text.split()))), set(accumulate(lines))
