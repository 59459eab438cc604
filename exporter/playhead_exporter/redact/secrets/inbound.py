"""Redacts the credentials that come into a program, so that a replay can hand it placeholders.

Those are in variables, in a request that it serves, and in rows. Each gets a shaped marker.
"""

import json
import re
from base64 import b64decode
from functools import lru_cache

from playhead_exporter.redact.editions import Edition
from playhead_exporter.redact.edits import Edit
from playhead_exporter.redact.markers import CREDENTIAL
from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets import signed, token_patterns
from playhead_exporter.redact.secrets.detector import SecretDetector
from playhead_exporter.redact.secrets.known_values import KnownSecrets
from playhead_exporter.redact.secrets.names import Secrecy, secrecy_since_second_edition
from playhead_exporter.redact.secrets.placeholders import DIGESTS, digest_of, shaped_marker
from playhead_exporter.redact.secrets.values import is_opaque, is_unusual

_DERIVED = Pattern(
    r"(?i)(?:(?:^|_)(?:hashed|encrypted)_(?P<before>\w+?)"
    r"|(?P<after>[a-z]\w*?)_?(?:hash(?:ed)?|digest|sha\d+|md5|encrypted|enc|salt))[\d_#]*\Z"
)
_SESSION_KEY = Pattern(r"(?i)(?:session_?key|(?:^|_)salt)[\d_#]*\Z")
_TOKEN = Pattern(r"(?i)token[\d_#]*\Z")
_PIECE = Pattern(rf"(\A\.eJ[\w-]*|[^{signed.SEPARATORS}]+)")
_SIGNATURE = Pattern(r"[\w+/-]{27,}={0,2}")
_JWT = Pattern(r"eyJ[\w-]+\.[\w-]*\.[\w-]+")
_LABEL = Pattern(r"[\w@-]{1,40}")
_USER = Pattern(r"[\w.@+-]*")
_JSON_STRING = Pattern(r'("(?:[^"\\]|\\.)*+")(\s*:|)')
_LIST_ITEM = Pattern(r"[^,:=\s]+=*(?![^,:\s])|[^,:=\s]+")
_SHORTEST_ITEM = 6
# A request's own credentials come first. Each costs a few more searches of every later text.
_MAX_HASHED = 8


@lru_cache(maxsize=4096)
def secrecy_of_column(name: str) -> Secrecy | None:
    """Like `secrecy_of`, but also recognise names such as `password_hash` and `session_key`."""
    name = name[-100:]
    if (secrecy := secrecy_since_second_edition(name)) is not None:
        return Secrecy.WORD if secrecy is Secrecy.LIKELY and _TOKEN.re.search(name) else secrecy
    if _SESSION_KEY.re.search(name):
        return Secrecy.ALWAYS
    if found := _DERIVED.re.search(name):
        source = (found["before"] or found["after"]).lower()
        if source in ("key", "pw") or secrecy_since_second_edition(source) is not None:
            return Secrecy.ALWAYS
    return None


class InboundDetector(SecretDetector):
    """Finds credentials as `SecretDetector` does, and replaces them with shaped markers."""

    def __init__(self, known: KnownSecrets, edition: Edition) -> None:
        super().__init__(known, edition)
        self.secrecy_of = secrecy_of_column
        self._hashed: dict[str, str] = {}
        """The marker for each hash of a secret, which a program may look up in its place."""

    def _removed(self, text: str, start: int, end: int, secrecy: Secrecy) -> Edit:
        secret = text[start:end]
        if not text.endswith("Basic ", 0, start) or token_patterns.basic_password(secret) is None:
            return super()._removed(text, start, end, secrecy)
        user, _, password = b64decode(secret).decode().partition(":")
        is_name = bool(password) and _USER.re.fullmatch(user) and not is_opaque(user)
        user = user if is_name else user and self._marker(user)
        return Edit(start, end, f"{user}:{password and self._replacement(password)}")

    def _replacement(self, secret: str) -> str:
        """Return the stored form of a secret. It depends on nothing else, such as its name."""
        if marker := self._hashed.get(secret):
            return marker
        if "REDACTED" in secret:
            return CREDENTIAL
        stored = self._in_json(secret) or self._in_list(secret) or self._unsigned(secret)
        if stored:
            self._known.learn(secret)
        return stored or self._marker(secret)

    def _marker(self, secret: str) -> str:
        if is_unusual(secret):
            self.learn(secret)
        return shaped_marker(secret)

    def learn(self, secret: str) -> None:
        """Remove a credential and its hashes from later text, even one as plain as `tok-ann`."""
        is_word = len(secret) < 16 and (secret.isalpha() or secret.isdigit())
        if len(secret) < _SHORTEST_ITEM or is_word or " " in secret or "REDACTED" in secret:
            return
        self._known.learn(secret, is_certain=True)
        for algorithm in DIGESTS if len(self._hashed) < _MAX_HASHED * len(DIGESTS) else ():
            if (hashed := digest_of(secret, algorithm)) not in self._hashed:
                self._hashed[hashed] = shaped_marker(secret, algorithm)
                self._known.learn_hash(hashed)

    def _in_json(self, secret: str) -> str | None:
        """Redact each string of a JSON list or object of secrets, so that it still parses."""
        try:
            value = json.loads(secret) if secret.startswith(("[", "{")) else None
        except (ValueError, RecursionError):
            return None
        items = value.values() if isinstance(value, dict) else value
        if not items or not all(isinstance(item, str) for item in items):
            return None

        def replace(found: re.Match[str]) -> str:
            text, colon = json.loads(found[1]), found[2]
            return found[0] if colon and not is_unusual(text) else f'"{self._marker(text)}"{colon}'

        return _JSON_STRING.re.sub(replace, secret)

    def _in_list(self, secret: str) -> str | None:
        """Redact each item of `KEY,KEY` or `ann:KEY,bob:KEY` alone."""
        items = secret.split(",")
        if len(items) < 2 or min(map(len, items)) < _SHORTEST_ITEM or "\n" in secret:
            return None
        return _LIST_ITEM.re.sub(lambda found: self._marker(found[0]), secret)

    def _unsigned(self, secret: str) -> str | None:
        """Remove the signature from a value such as `PAYLOAD.TIME.SIGNATURE`."""
        *parts, signature, rest = _PIECE.re.split(secret) if secret.strip(".:|") else ("", "")
        is_signature = _SIGNATURE.re.fullmatch(signature) and is_opaque(signature)
        if len(parts) < 3 or rest or not (is_signature or _JWT.re.fullmatch(secret)):
            return None
        parts[1::2] = [each if self._may_stay(each) else self._marker(each) for each in parts[1::2]]
        return "".join(parts) + self._marker(signature)

    def _may_stay(self, piece: str) -> bool:
        if signed.read_payload(piece) is not None:
            return True
        is_label = _LABEL.re.fullmatch(piece) and not is_unusual(piece, 16)
        return bool(is_label) and not self._known.is_in(piece)
