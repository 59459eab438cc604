"""Keeps a long text or list short enough for a message."""

from collections.abc import Mapping, Sequence


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def first_few(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def with_counts(counts: Mapping[str, int]) -> str:
    """As in `card (1), email (2)`."""
    return ", ".join(f"{name} ({count})" for name, count in counts.items())
