"""Markers: the text that replaces a secret, such as `[REDACTED:credentials]`."""

import re

from playhead_exporter.redact.patterns import Pattern

MARKER = re.compile(r"\[REDACTED:[a-z0-9_-]{1,40}\]")

# One marker for every credential, however it was found. In replay the same place holds a
# placeholder key, or a marker from a stub, and that must redact to what the real key did.
CREDENTIAL = "[REDACTED:credentials]"

# A marker that a client has percent-encoded, once or twice, in a URL or a form.
ENCODED_MARKER = Pattern(
    r"%(?:25)?5[Bb]REDACTED(?::|%(?:25)?3[Aa])([a-z0-9_-]{1,40})%(?:25)?5[Dd]"
    r"|\[REDACTED%3[Aa]([a-z0-9_-]{1,40})\]"
)

# The marker of a secret that a replay has to hand to the program: see `secrets/placeholders.py`.
SHAPED_MARKER = Pattern(
    r"\[REDACTED:(?P<kind>secret|md5|sha1|sha256|sha512)-(?P<tag>[0-9a-f]{8})"
    r"-(?P<shape>[0-9a-z]{1,24})(?:-(?P<prefix>[a-z_-]{3,12}))?\]"
)
