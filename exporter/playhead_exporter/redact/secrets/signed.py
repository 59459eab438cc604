"""Signed values, such as a JWT or a session cookie, which are stored without their signature.

What is left is no credential, but its payload is JSON in base64 that may hold anything. So the
rules skip the encoded text, and are applied to the payload instead.
"""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator

from playhead_exporter.redact.edits import Edit
from playhead_exporter.redact.markers import SHAPED_MARKER
from playhead_exporter.redact.patterns import Pattern

SEPARATORS = ".:|"

_CUE = "[REDACTED:secret-"
_SIGNED_PART = Pattern(rf"[{SEPARATORS}][\w+/=@{SEPARATORS}-]*")  # It reads the text backwards.
_PAYLOAD = Pattern(r"(?:\.(?=eJ))?[\w+/-]{3,}+={0,2}")
# Without these, base64 has only letters and digits, and suits every dialect of it.
_AWKWARD = Pattern(r"[>?~]|[^\x00-\x7e]")
_MAX_PAYLOAD = 1 << 23


def unsigned_values(text: str) -> Iterator[tuple[int, int]]:
    """Yield (start, end) of each text that stands before the marker of its signature."""
    position = 0
    for marker in SHAPED_MARKER.re.finditer(text) if _CUE in text else ():
        if found := _SIGNED_PART.re.match(text[position : marker.start()][::-1]):
            yield marker.start() - found.end(), marker.start()
        position = marker.end()


def without_unsigned_values(text: str) -> str:
    """Return `text` with asterisks over each of `unsigned_values`, for the rules to pass over."""
    pieces, position = list[str](), 0
    for start, end in unsigned_values(text):
        pieces += text[position:start], "*" * (end - start)
        position = end
    return "".join(pieces) + text[position:] if pieces else text


def payload_edits(text: str, redact: Callable[[str], str]) -> Iterator[Edit]:
    """Yield the edits that apply `redact` to the JSON inside each of `unsigned_values`."""
    for start, end in unsigned_values(text):
        for found in _PAYLOAD.re.finditer(text, start, end):
            if (payload := read_payload(found[0])) is None:
                continue
            # A replay encodes the redacted payload its own way. Both must come to the same text.
            if "redacted" in (payload := redact(payload)).lower():
                yield Edit(*found.span(), _encoded(payload))


def read_payload(encoded: str) -> str | None:
    """Return the JSON object, array or string in base64 text. A leading dot means compressed."""
    try:
        data = b64decode(encoded.strip(".=").replace("-", "+").replace("_", "/") + "==")
        if encoded.startswith("."):
            data = zlib.decompressobj().decompress(data, _MAX_PAYLOAD)
        text = data.decode()
        return text if isinstance(json.loads(text), dict | list | str) else None
    except (ValueError, RecursionError, zlib.error):
        return None


def _encoded(payload: str) -> str:
    text = _AWKWARD.re.sub(lambda found: _escaped(found[0]), payload.strip())
    return b64encode((text + " " * (-len(text) % 3)).encode()).decode()


def _escaped(character: str) -> str:
    return f"\\u{ord(character):04x}" if character.isascii() else json.dumps(character)[1:-1]
