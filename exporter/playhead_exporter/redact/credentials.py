"""The credentials rule: shapes, names and known values together."""

from collections.abc import Iterator

from playhead_exporter.redact.assignments import find_assignments
from playhead_exporter.redact.blobs import without_blobs
from playhead_exporter.redact.edits import Edit, applied
from playhead_exporter.redact.known import KnownSecrets
from playhead_exporter.redact.markers import CREDENTIAL, ENCODED_MARKER
from playhead_exporter.redact.names import Secrecy
from playhead_exporter.redact.schemes import basic_password, find_schemes
from playhead_exporter.redact.shapes import find_shapes
from playhead_exporter.redact.values import is_opaque, secret_parts

_SHORTEST_FIND = len("pwd=x")
# A cookie may be a time zone, and `?key=` a row's id. Those must not be hunted in prose.
_OFTEN_HARMLESS = (Secrecy.COOKIE, Secrecy.SET_COOKIE, Secrecy.PARAMETER)


class Credentials:
    name = "credentials"

    def __init__(self, known: KnownSecrets) -> None:
        self._known = known

    def find(self, text: str) -> Iterator[Edit]:
        if len(text) < _SHORTEST_FIND:
            return
        if "REDACTED" in text:
            for match in ENCODED_MARKER.re.finditer(text):
                yield Edit(*match.span(), f"[REDACTED:{match[1] or match[2]}]")
        shortened, original = without_blobs(text)
        for start, end in find_shapes(shortened):
            yield Edit(original(start), original(end), CREDENTIAL)
        for start, end in find_schemes(shortened):
            yield self._removed(text, original(start), original(end), Secrecy.ALWAYS)
        for start, end, secrecy in find_assignments(shortened):
            yield self._removed(text, original(start), original(end), secrecy)
        for start, end in self._known.find(text):
            yield Edit(start, end, CREDENTIAL)

    def under_name(self, value: str, secrecy: Secrecy) -> str:
        """Removes what a name gives away of its value."""
        parts = secret_parts(value, secrecy)
        return applied(value, [self._removed(value, start, end, secrecy) for start, end in parts])

    def _removed(self, text: str, start: int, end: int, secrecy: Secrecy) -> Edit:
        """The edit that removes a secret, which is known from now on."""
        secret = text[start:end]
        if secrecy not in _OFTEN_HARMLESS or is_opaque(secret):
            self._known.learn(secret)
        if text.endswith("Basic ", 0, start) and (password := basic_password(secret)):
            self._known.learn(password)
        return Edit(start, end, CREDENTIAL)
