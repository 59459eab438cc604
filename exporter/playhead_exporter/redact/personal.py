"""The rules for personal data, applied to plain text."""

from collections.abc import Callable

from playhead_exporter.redact.edits import Edit
from playhead_exporter.redact.emails import find_emails
from playhead_exporter.redact.pseudonyms import PSEUDONYM
from playhead_exporter.redact.rules import Rules


class Personal:
    name = "personal"

    def __init__(self, rules: Rules, pseudonym: Callable[[str, str], str]) -> None:
        self._rules, self._pseudonym = rules, pseudonym
        self.issued: set[str] = set()

    def find(self, text: str) -> list[Edit]:
        edits = []
        for start, end in find_emails(text) if "email" in self._rules.kinds else ():
            if not PSEUDONYM.search(text, start, end):
                edits.append(Edit(start, end, self._pseudonym("email", text[start:end])))
                self.issued.add(edits[-1].replacement)
        return edits
