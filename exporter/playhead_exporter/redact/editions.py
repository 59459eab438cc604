"""Versions ("editions") of the built-in rules for credentials.

A replay compares redacted calls, so it has to redact exactly as much as its recording did. A rule
that removes more than a release did therefore belongs to a new edition.
"""

from enum import IntEnum


class Edition(IntEnum):
    FIRST = 1
    """Token patterns, secret names and known values. Recordings of format 1 used these."""
    SECOND = 2
    """Adds command-line options, SQL, credential files, card codes and secrets typed at prompts."""


LATEST = Edition.SECOND
