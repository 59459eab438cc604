"""The keys under which a database row stores its columns, whose names need not differ."""

from collections import Counter
from collections.abc import Sequence


def row_keys(columns: Sequence[str]) -> list[str]:
    """Return the key of each column in a stored row. A second `id` becomes `id#2`."""
    seen: Counter[str] = Counter()
    keys = []
    for name in columns:
        seen[name] += 1
        keys.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return keys


def column_names(keys: Sequence[str]) -> tuple[str, ...]:
    """Undo `row_keys`."""
    seen: Counter[str] = Counter()
    names = []
    for key in keys:
        name, _, number = key.rpartition("#")
        names.append(name if seen[name] and number == str(seen[name] + 1) else key)
        seen[names[-1]] += 1
    return tuple(names)
