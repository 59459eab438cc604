"""Regular expressions for text that differs on every run, such as ids and timestamps."""

from playhead.envelope.values.incidental import UUID

ID = rf"(?i:{UUID})|\b(?:0x)?(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{{7,}}\b"
"""A UUID, a memory address, or a hex string that has both letters and digits."""

TOKEN = r"\b(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z0-9]{16,}\b"
"""A random-looking word: 16 or more characters, with both letters and digits."""

TIME = (
    r"\d{4}[-/]\d\d[-/]\d\d[T _]\d\d[:-]\d\d(?:[:-]\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
    r"|\b\d\d?:\d\d:\d\d(?:[.,]\d+)?\b|\b\d{8}[T_-]\d{6}\b|\b1[5-9]\d{8}\.\d+\b"
)
"""A date with its time of day, a time of day with seconds, or seconds since 1970."""
