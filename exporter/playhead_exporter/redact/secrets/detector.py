"""Finds credentials by combining token patterns, secret names, syntaxes and known values."""

import re
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import groupby
from typing import Any

from playhead_exporter.redact.editions import Edition
from playhead_exporter.redact.edits import Edit, apply_edits, merge_edits
from playhead_exporter.redact.markers import CREDENTIAL, ENCODED_MARKER, SHAPED_MARKER
from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets import signed, token_patterns
from playhead_exporter.redact.secrets.assignments import ASSIGNMENT_CUES, find_assignments
from playhead_exporter.redact.secrets.blobs import without_blobs
from playhead_exporter.redact.secrets.clients import find_in_argv, find_in_input
from playhead_exporter.redact.secrets.known_values import KnownSecrets
from playhead_exporter.redact.secrets.names import Secrecy, secrecy_of, secrecy_since_second_edition
from playhead_exporter.redact.secrets.quoted_rows import find_in_quoted_rows
from playhead_exporter.redact.secrets.shell import SHELL_CUES, find_in_shell
from playhead_exporter.redact.secrets.syntaxes import SYNTAX_CUES, find_in_syntaxes
from playhead_exporter.redact.secrets.token_patterns import SCHEME_CUES, TOKEN_CUES
from playhead_exporter.redact.secrets.values import is_opaque, secret_parts

_SHORTEST_FIND = len("4821")  # a PIN that was typed
# A cookie may be a time zone, and `?key=` a row's id. Those must not be removed from other text.
_OFTEN_HARMLESS = (Secrecy.COOKIE, Secrecy.SET_COOKIE, Secrecy.PARAMETER)

# Text without any of these holds no credential, unless it is one that is known.
_CUES = "REDACTED", *TOKEN_CUES, *SCHEME_CUES, *ASSIGNMENT_CUES, *SHELL_CUES, *SYNTAX_CUES
# Grouped by their first character, which the engine then tries once and not for each cue.
_CUE = Pattern(
    "|".join(
        f"{re.escape(first)}(?:{'|'.join(re.escape(cue[1:]) for cue in cues)})"
        for first, cues in groupby(sorted(set(map(str.lower, _CUES))), key=lambda cue: cue[0])
    )
)
# In a statement, `password=$1` holds no password.
_SQL = Pattern(r"\s*(?:select|insert|update|delete|with)\s")
_SQL_PARAMETER = Pattern(r"(?:[$?]\d{0,5}|%s|%|[:@][a-z_]\w*)(?:::\w+)?")
# In longer text, searching for a cue takes more time than it saves.
_MAX_QUICK_CHECK = 100

# Hashes of long texts without a credential. Prompts and tool descriptions recur in every run.
_clean_hashes: set[bytes] = set()
_WORTH_HASHING, _MAX_HASHES = range(400, 1 << 18), 4096


class SecretDetector:
    """Finds credentials, and adds each to `known` so that it is removed elsewhere too."""

    def __init__(self, known: KnownSecrets, edition: Edition) -> None:
        self._known, self._edition = known, edition
        self._is_first = edition is Edition.FIRST
        self.secrecy_of = secrecy_of if self._is_first else secrecy_since_second_edition

    def is_clearly_clean(self, text: str) -> bool:
        """A quick check for short strings, which is True only if `find` would find nothing."""
        if len(text) > _MAX_QUICK_CHECK or _CUE.re.search(text.lower()):
            return False
        return not self._known.is_in(text)

    def find(self, text: str) -> list[Edit]:
        if len(text) < _SHORTEST_FIND:
            return []
        hashed = b""
        if len(text) in _WORTH_HASHING:
            hashed = sha256(text.encode("utf-8", "surrogatepass")).digest() + bytes([self._edition])
        edits = [] if hashed in _clean_hashes else self._unknown_in(text)
        if hashed and not edits:
            if len(_clean_hashes) >= _MAX_HASHES:
                _clean_hashes.clear()
            _clean_hashes.add(hashed)
        if self._known.is_in(text):
            spans = list(self._known.find(text))
            edits += (Edit(*span, self._replacement(text[slice(*span)])) for span in spans)
        return edits

    def _unknown_in(self, text: str) -> list[Edit]:
        edits = list(self._search(signed.without_unsigned_values(text)))
        if "[REDACTED:" not in text:
            return edits
        return [edit for edit in edits if not SHAPED_MARKER.re.search(text, edit.start, edit.end)]

    def _search(self, text: str) -> Iterator[Edit]:
        """Yield edits for secrets recognised by their form or context, not by being seen before."""
        if "REDACTED" in text:
            for match in ENCODED_MARKER.re.finditer(text):
                yield Edit(*match.span(), f"[REDACTED:{match[1] or match[2]}]")
        shortened, original = without_blobs(text)
        tokens = list(token_patterns.find_tokens(shortened))
        tokens += () if self._is_first else token_patterns.find_hashes(shortened)
        for start, end in tokens:
            start, end = original(start), original(end)
            yield Edit(start, end, self._replacement(text[start:end]))
        for start, end in token_patterns.find_schemes(shortened):
            yield self._removed(text, original(start), original(end), Secrecy.ALWAYS)
        # Unlike str.lower(), this keeps every position.
        lower = shortened.encode("ascii", "replace").lower().decode("ascii")
        is_sql = not self._is_first and _SQL.re.match(lower)
        for start, end, secrecy in find_assignments(shortened, lower):
            if is_sql and _SQL_PARAMETER.re.fullmatch(lower, start, end):
                continue
            yield self._removed(text, original(start), original(end), secrecy)
        if not self._is_first:
            for start, end in (
                *find_in_shell(shortened, lower),
                *find_in_syntaxes(shortened, lower),
            ):
                yield self._removed(text, original(start), original(end), Secrecy.PASSWORD)
            # These are not learnt, since one may be an id that the run uses elsewhere.
            yield from (Edit(*span, CREDENTIAL) for span in find_in_quoted_rows(text))

    def in_argv(self, argv: Sequence[Any]) -> Any:
        """Redact passwords in a list that may be a command. It is copied only if it changes."""
        spans: dict[int, list[tuple[int, int]]] = {}
        for number, start, end in () if self._is_first else find_in_argv(argv):
            spans.setdefault(number, []).append((start, end))
        if not spans:
            return argv
        items = [
            self._without(each, spans[n]) if n in spans else each for n, each in enumerate(argv)
        ]
        return tuple(items) if isinstance(argv, tuple) else items

    def in_input(self, argv: Sequence[Any], text: str) -> str:
        """Redact the passwords in `text`, the standard input of the command `argv`."""
        return text if self._is_first else self._without(text, find_in_input(argv, text))

    def _without(self, text: str, spans: Iterable[tuple[int, int]]) -> str:
        edits = (self._removed(text, *span, Secrecy.PASSWORD) for span in spans)
        return apply_edits(text, merge_edits(edits))

    def learn(self, secret: str) -> None:
        """Remove a credential from later text."""
        self._known.learn(secret)

    def under_name(self, value: str, secrecy: Secrecy) -> str:
        """Redact the secret parts of a value whose name suggests a secret to degree `secrecy`."""
        parts = secret_parts(value, secrecy)
        edits = [
            self._removed(value, start, end, secrecy)
            for start, end in parts
            if not SHAPED_MARKER.re.search(value, start, end)  # Its secret parts are gone.
        ]
        return apply_edits(value, edits)

    def _removed(self, text: str, start: int, end: int, secrecy: Secrecy) -> Edit:
        """Remember the secret at `text[start:end]`, and return the edit that removes it."""
        secret = text[start:end]
        if secrecy not in _OFTEN_HARMLESS or is_opaque(secret):
            self._known.learn(secret)
        if text.endswith("Basic ", 0, start) and (
            password := token_patterns.basic_password(secret)
        ):
            self._known.learn(password)
        return Edit(start, end, self._replacement(secret))

    def _replacement(self, secret: str) -> str:
        return CREDENTIAL
