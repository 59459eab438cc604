"""Versions ("editions") of the built-in rules for credentials.

A replay compares redacted calls, so it has to redact exactly as much as its recording did. So any
change that makes the rules remove more than a released version did needs a new edition.
"""

from enum import IntEnum


class Edition(IntEnum):
    FIRST = 1
    """Finds secrets by token pattern, by name and by known value. Used by recording format 1."""
    SECOND = 2
    """Adds command-line options, SQL, credential files, card codes and secrets typed at prompts."""


LATEST = Edition.SECOND
