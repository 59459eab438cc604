"""Shortens long texts and lists for messages."""

from collections.abc import Mapping, Sequence


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def first_few(names: Sequence[str], most: int) -> str:
    """Join up to `most` names, and count the rest: `a, b and 3 more`."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def with_counts(counts: Mapping[str, int]) -> str:
    """Format counts as `card (1), email (2)`."""
    return ", ".join(f"{name} ({count})" for name, count in counts.items())
