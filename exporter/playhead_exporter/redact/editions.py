"""Editions of the rules for credentials.

A replay compares redacted calls, so it has to redact exactly as much as its recording did. A rule
that removes more than a release did therefore belongs to a new edition.
"""

from enum import IntEnum


class Edition(IntEnum):
    FIRST = 1
    """Shapes, names and known values. Recordings of format 1 were made with these."""
    SECOND = 2
    """Adds clients' options, SQL, credential files, card codes and what is typed at a prompt."""


LATEST = Edition.SECOND
