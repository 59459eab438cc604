"""What stands in the place of a secret."""

import re

from playhead_exporter.redact.patterns import Pattern

MARKER = re.compile(r"\[REDACTED:[a-z0-9_-]{1,40}\]")

# One marker for every credential, however it was found. In replay the same place holds a
# placeholder key, or a marker from a stub, and that must redact to what the real key did.
CREDENTIAL = "[REDACTED:credentials]"

# A marker after a client has put it in a URL or a form, once or twice over.
ENCODED_MARKER = Pattern(
    r"%(?:25)?5[Bb]REDACTED(?::|%(?:25)?3[Aa])([a-z0-9_-]{1,40})%(?:25)?5[Dd]"
    r"|\[REDACTED%3[Aa]([a-z0-9_-]{1,40})\]"
)
