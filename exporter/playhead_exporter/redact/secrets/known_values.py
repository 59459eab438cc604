"""Remembers secret values, so that they are removed wherever they appear."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

from playhead_exporter.redact.editions import Edition
from playhead_exporter.redact.patterns import whole_words
from playhead_exporter.redact.secrets.names import secrecy_of
from playhead_exporter.redact.secrets.token_patterns import find_schemes
from playhead_exporter.redact.secrets.typed import typed_secrets
from playhead_exporter.redact.secrets.values import is_unusual, secret_parts

_MAX_VALUES, _MAX_KEPT = 256, 64
_LONGEST_VALUE = 8192

# The environment as it was last read, and the secrets in it.
_last_read: tuple[object, tuple[str, ...]] = (None, ())


class KnownSecrets:
    """The secrets from the environment, typed by the user, and found in text redacted so far.

    Writers take a lock, replace a tuple and call `on_change`, so readers need no lock.
    """

    def __init__(self, on_change: Callable[[], None], edition: Edition) -> None:
        self._on_change = on_change
        self._reads_typed = edition >= Edition.SECOND
        self._typed: tuple[str, ...] = ()
        self._from_typed: tuple[str, ...] = ()
        self._words: frozenset[str] = frozenset()
        """Typed secrets that look like ordinary words, and are removed only as whole words."""
        self._lock = threading.Lock()
        self._environment: tuple[str, ...] = ()
        self._from_environment: tuple[str, ...] = ()
        self._learnt: dict[str, tuple[str, ...]] = {}
        self._kept: set[str] = set()
        """The first credentials of a request, which the many secrets in a result do not evict."""
        self._spellings: tuple[str, ...] = ()

    def refresh(self) -> None:
        """Load the process-wide secrets: those in the environment, and those typed at a prompt."""
        self._read_environment()
        if self._reads_typed and (typed := typed_secrets()) is not self._typed:
            with self._lock:
                self._words = frozenset(each for each in typed if not is_unusual(each))
                # The extra spelling is the one that `shlex.quote` writes.
                spelt = ((*_spellings(each), each.replace("'", "'\"'\"'")) for each in typed)
                self._from_typed = tuple(dict.fromkeys(one for each in spelt for one in each))
                self._publish()
                self._typed = typed

    def _read_environment(self) -> None:
        values = environment_secrets()
        if values is self._environment:
            return
        with self._lock:
            # A variable that has been unset since is still a secret.
            spellings = [spelling for value in values for spelling in _spellings(value)]
            earlier = self._from_environment[:_MAX_VALUES]
            self._from_environment = tuple(dict.fromkeys([*spellings, *earlier]))
            self._publish()
            self._environment = values

    def learn(self, value: str, *, is_certain: bool = False) -> None:
        """Remember a secret. Unless `is_certain`, not if it could well be ordinary text."""
        if len(value) > _LONGEST_VALUE or (value in self._learnt and not is_certain):
            return
        if "REDACTED" in value or not (is_certain or is_unusual(value)):
            return
        self._add(value, _spellings(value), is_kept=is_certain)

    def learn_hash(self, digits: str) -> None:
        """Remember the hash of a secret, which may be written in hexadecimal or as bytes."""
        self._add(digits, (digits, bytes.fromhex(digits).decode("latin-1")), is_kept=True)

    def _add(self, value: str, spellings: tuple[str, ...], *, is_kept: bool) -> None:
        if is_kept and len(self._kept) < _MAX_KEPT:
            self._kept.add(value)
        if value in self._learnt:
            return
        with self._lock:
            self._learnt[value] = spellings
            if len(self._learnt) > _MAX_VALUES:
                del self._learnt[next(each for each in self._learnt if each not in self._kept)]
            self._publish()

    def is_in(self, text: str) -> bool:
        return any(map(text.__contains__, self._spellings))

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        for spelling in self._spellings:
            if spelling in self._words:
                yield from whole_words(spelling, text)
            elif spelling in text:
                end = 0
                while (start := text.find(spelling, end)) >= 0:
                    end = start + len(spelling)
                    yield start, end

    def _publish(self) -> None:
        learnt = (spelling for spellings in self._learnt.values() for spelling in spellings)
        self._spellings = (*self._from_environment, *self._from_typed, *learnt)
        self._on_change()


@lru_cache(maxsize=_MAX_VALUES)  # Each run learns the same few again.
def _spellings(value: str) -> tuple[str, ...]:
    """Return the value as it is, and as it is encoded in a URL, a form and JSON."""
    raw = value.encode("utf-8", "replace")
    spellings = [value, quote(raw), quote_plus(raw), json.dumps(value)[1:-1]]
    if is_unusual(decoded := unquote(value)):
        spellings.append(decoded)
    return tuple(dict.fromkeys(spellings))


def environment_secrets() -> tuple[str, ...]:
    """Return the secrets in the environment, as the same tuple until the environment changes."""
    global _last_read
    # Going through os.environ decodes every entry; comparing the dict behind it is far cheaper.
    raw = getattr(os.environ, "_data", os.environ)
    snapshot, secrets = _last_read
    if raw != snapshot:
        snapshot = dict(raw)
        secrets = tuple(secret for secret in _read(snapshot) if is_unusual(secret))
        _last_read = snapshot, secrets
    return secrets


def _read(variables: dict[str, str] | dict[bytes, bytes]) -> Iterator[str]:
    for raw_name, raw_value in variables.items():
        value = os.fsdecode(raw_value).strip()
        secrecy = secrecy_of(os.fsdecode(raw_name))
        # Variables such as DATABASE_URL hold a password under a name that does not say so.
        for start, end in secret_parts(value, secrecy) if secrecy else find_schemes(value):
            yield value[start:end]
