"""What several rules find in one text. The first to claim a character keeps it."""

from collections.abc import Iterable

from playhead_exporter.redact.edits import Edit, applied, merged
from playhead_exporter.redact.markers import MARKER
from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.pseudonyms import PSEUDONYM

# A noncharacter, which Unicode keeps for a program's own use.
_TAKEN = "\ufdd0"
_REPLACEMENT = Pattern(f"{PSEUDONYM.pattern}|{MARKER.pattern}")
_FREE = Pattern(rf"[^{_TAKEN}\s](?:[^{_TAKEN}]*[^{_TAKEN}\s])?")


def is_replacement(text: str) -> bool:
    return bool(_REPLACEMENT.re.fullmatch(text))


class Finds:
    def __init__(self, text: str) -> None:
        self.found: list[tuple[str, str, int, int]] = []
        self.rest = text
        """The text with pseudonyms, markers and finds blanked out, at the same length."""
        if "redacted-" in text or "[REDACTED:" in text:
            self.rest = _REPLACEMENT.re.sub(lambda match: _TAKEN * len(match[0]), text)

    def add(self, rule: str, spans: Iterable[tuple[int, int]]) -> None:
        """Claims what is still free of each span, less the space around it."""
        blanks: list[Edit] = []
        for start, end, _ in merged(Edit(start, end, "") for start, end in spans):
            is_cut = self.rest.find(_TAKEN, start, end) >= 0
            for free in _FREE.re.finditer(self.rest, start, end):
                if not is_cut or any(map(str.isalnum, free[0])):
                    self.found.append((rule, free[0], *free.span()))
                    blanks.append(Edit(*free.span(), _TAKEN * len(free[0])))
        self.rest = applied(self.rest, blanks)
