"""Remembers personal values that were identified by context, to remove them from other text too."""

import threading
from collections.abc import Callable

_MAX_VALUES = 512
_SHORTEST, _SHORTEST_NUMBER, _LONGEST = 5, 7, 500


class LearntValues:
    """A bounded map from personal values to the rules that found them. Readers need no lock."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._lock = threading.Lock()
        self._rules: dict[str, str] = {}

    def learn(self, rule: str, value: str) -> None:
        if value in self._rules or not _is_distinctive(value):
            return
        with self._lock:
            rules = {**self._rules, value: rule}
            if len(rules) > _MAX_VALUES:
                del rules[next(iter(rules))]
            self._rules = rules
            self._on_change()

    def within(self, text: str) -> list[tuple[str, str]]:
        """Return (rule, value) for each remembered value that is in `text`, longest first."""
        found = [(rule, value) for value, rule in self._rules.items() if value in text]
        return sorted(found, key=lambda pair: (-len(pair[1]), pair[1]))


def _is_distinctive(value: str) -> bool:
    """Whether a value is rare enough to remove wherever it appears. `gold` and `250` are not."""
    if not any(map(str.isalpha, value[:_LONGEST])):
        return len(value) <= _LONGEST and sum(map(str.isdigit, value)) >= _SHORTEST_NUMBER
    is_plain_word = value.islower() and value.replace("_", "").isalpha()
    return _SHORTEST <= len(value) <= _LONGEST and not is_plain_word
