"""Finds credentials in the row that PostgreSQL quotes when a constraint fails.

It quotes every column, also those that the program never read, and gives none of their names. So a
value counts if it looks randomly generated, and is no UUID or email address.
"""

from collections.abc import Iterator

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets.values import is_opaque

_CUE = "Failing row contains ("

_CELL = Pattern(r"(?:(?<=\()|(?<=, ))((?:\\+x)?[\w$+/=:.*~-]{16,}+(?:,[\w$+/=.]++)*+)(?=, |\))")
_END = Pattern(r"\)\.(?=\Z|[\s\"'\\])")
_UUID = Pattern(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LONGEST_ROW = 20_000


def find_in_quoted_rows(text: str) -> Iterator[tuple[int, int]]:
    """Yield (start, end) of each value that may be a credential."""
    end = 0
    while (start := text.find(_CUE, end)) >= 0:
        closed = _END.re.search(text, start, start + _LONGEST_ROW)
        end = closed.end() if closed else start + _LONGEST_ROW
        for cell in _CELL.re.finditer(text, start, end):
            if is_opaque(cell[1]) and not _UUID.re.fullmatch(cell[1]):
                yield cell.span(1)
