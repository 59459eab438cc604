"""`Redactor`, the interface to all redaction."""

import copy
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

from playhead_exporter.redact.content import http
from playhead_exporter.redact.content.binary import redact_binary
from playhead_exporter.redact.content.commands import redact_command
from playhead_exporter.redact.content.fields import FieldRedactor
from playhead_exporter.redact.content.scanner import Scanner
from playhead_exporter.redact.editions import LATEST, Edition
from playhead_exporter.redact.personal.detector import PersonalDetector
from playhead_exporter.redact.pseudonyms import PSEUDONYM, Pseudonyms, pseudonym_key
from playhead_exporter.redact.rules import KINDS, Rules
from playhead_exporter.redact.secrets.cache import CleanStrings
from playhead_exporter.redact.secrets.detector import SecretDetector
from playhead_exporter.redact.secrets.inbound import InboundDetector
from playhead_exporter.redact.secrets.known_values import KnownSecrets
from playhead_exporter.redact.secrets.names import Secrecy

_T = TypeVar("_T")
_MAX_PASSES = 6
_MAX_CACHED = 64
_URL_ATTRIBUTES = frozenset({"url.full", "url.original", "http.url", "http.target"})


class Redactor:
    """Replaces credentials with markers, and personal data with pseudonyms.

    It remembers the secrets that it finds, and removes them wherever else they appear. It is cheap
    to build and thread-safe. No method changes its argument, and redacting twice changes nothing.
    """

    def __init__(
        self,
        rules: Rules | None = None,
        pseudonym: Callable[[str, str], str] | None = None,
        edition: Edition = LATEST,
    ) -> None:
        """Set up a redactor. It removes credentials, and the personal data that `rules` select.

        `pseudonym(rule, value)` returns a replacement, by default a hash under the user's own key.
        An older `edition` of the built-in rules is for replaying a recording that was made with it.
        """
        clean = CleanStrings()
        self._known = KnownSecrets(clean.forget, edition)
        self._credentials = SecretDetector(self._known, edition)
        self._rules, self._edition = rules, edition
        self._inbound: Scanner | None = None
        self._personal = fields = None
        if rules:
            pseudonym = pseudonym or Pseudonyms(pseudonym_key())
            self._personal = PersonalDetector(rules, pseudonym, clean.forget)
            if self._personal.reads_names:
                fields = FieldRedactor(self._personal, self._credentials)
        found = (self._credentials, self._personal) if self._personal else (self._credentials,)
        self._scanner = Scanner(found, self._credentials, clean, fields)
        self._known.refresh()

    @property
    def rules(self) -> tuple[str, ...]:
        """The names of the rules in use, as a recording lists them."""
        return self._rules.names if self._rules else ("credentials",)

    @property
    def pseudonyms(self) -> frozenset[str]:
        """The pseudonyms issued so far, up to the first 10,000."""
        return frozenset(self._personal.issued) if self._personal else frozenset()

    @property
    def inbound(self) -> Self:
        """This redactor, for what a replay hands to the program: variables, a request and rows.

        It writes shaped markers, and keeps the payload of a signed value. It also takes names such
        as `password_hash` for secret.
        """
        if self._edition is Edition.FIRST or self._scanner.ordinary is not None:
            return self
        if self._inbound is None:
            ordinary, detector = self._scanner, InboundDetector(self._known, self._edition)
            fields = ordinary.fields and FieldRedactor(ordinary.fields.personal, detector)
            ordinary.clean.twin = clean = CleanStrings()
            rules = detector, *ordinary.rules[1:]
            self._inbound = Scanner(rules, detector, clean, fields, ordinary=ordinary)
        twin = copy.copy(self)
        twin._scanner = self._inbound
        return twin

    def secret(self, value: str) -> str:
        """Redact a value that is known to be a secret, and remove it from later text too."""
        self._scanner.credentials.learn(value)
        return self.text(self._scanner.credentials.under_name(value, Secrecy.ALWAYS))

    def text(self, text: str) -> str:
        """Redact text. JSON in it stays valid and keeps its layout. Clean text is not copied."""
        return self._until_stable(text, Scanner.text)

    def data(self, data: Any) -> Any:
        """Redact JSON data. Any part that holds no secret is returned as the same object."""
        return self._until_stable(data, Scanner.data)

    def request(self, data: Any) -> Any:
        """Like `data`, for a request body. The caller must not change the body afterwards.

        A chat sends its history again on every turn, so messages that were clean before are
        skipped.
        """
        if self._personal is not None or type(data) is not dict:
            return self.data(data)  # A rule for personal data may depend on a message's position.
        self._known.refresh()
        results, unseen = self._scanner.clean.results, data.copy()
        histories = [key for key, value in data.items() if type(value) is list]
        for key in histories:
            if (seen := results.get(key)) and data[key][: len(seen)] == seen:
                # Keep the last one, so that the rest is not mistaken for a [name, value] pair.
                unseen[key] = data[key][len(seen) - 1 :]
        if self.data(unseen) is not unseen or results is not self._scanner.clean.results:
            return self.data(data)
        for key in histories if len(results) < _MAX_CACHED else ():
            if set(map(type, data[key])) == {dict}:
                results[key] = data[key]
        return data

    def is_known_secret(self, text: str) -> bool:
        """Return whether the text holds a secret that has been found before."""
        return self._known.is_in(text)

    def remembered(self, key: tuple[Any, ...], redact: Callable[[], _T]) -> _T:
        """Return `redact()`, cached under `key` until another secret is learnt."""
        self._known.refresh()
        results = self._scanner.clean.results
        if (result := results.get(key)) is None:
            if len(results) > _MAX_CACHED:
                results.clear()
            result = results[key] = redact()
        return result

    def body(self, text: str) -> str:
        """Redact a response body, including secrets that are split across streamed events."""
        return self._until_stable(text, Scanner.body)

    def events(self, events: Sequence[Any]) -> list[Any]:
        """Redact a stream's items, including secrets split across them. No item is dropped."""
        items = events if isinstance(events, list) else list(events)
        return self._until_stable(items, Scanner.events)

    def binary(self, data: bytes) -> bytes:
        """Redact bytes, keeping their length unless they are an AWS event stream."""
        return self._until_stable(data, redact_binary)

    def headers(self, pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        headers = [(name, value) for name, value in pairs]
        return self._until_stable(headers, http.redact_headers)

    def learn_headers(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Remember the secrets in headers that are not stored, to remove them from other text."""
        http.learn_headers(self._scanner, pairs)

    def url(self, url: str) -> str:
        return self._until_stable(url, http.redact_url)

    def query(self, pairs: Iterable[Sequence[str]]) -> list[tuple[str, str]]:
        """Redact a URL's query string, given as decoded (name, value) pairs."""
        return self._until_stable([(name, value) for name, value in pairs], http.redact_query)

    def command(self, argv: Iterable[str]) -> list[str]:
        return self._until_stable(list(argv), redact_command)

    def command_input(self, argv: Sequence[Any], text: str) -> str:
        """Redact the passwords that the command `argv`, such as `sudo -S`, reads from its input."""
        return self._credentials.in_input(argv, text)

    def attributes(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Redact the attributes of a span, event or resource."""
        prepared = {key: self._attribute(key, value) for key, value in attributes.items()}
        return self._until_stable(prepared, Scanner.data)

    def _attribute(self, key: str, value: Any) -> Any:
        """Redact the parts of an attribute that `data` cannot: bytes, URLs and non-JSON types."""
        if isinstance(value, str):
            if key == "url.query":
                return self.url("?" + value)[1:]
            return self.url(value) if key in _URL_ATTRIBUTES else value
        if isinstance(value, bytes):
            try:
                [text] = self.data({key: value.decode()}).values()
            except UnicodeDecodeError:
                return self.binary(value)
            return text.encode()
        if isinstance(value, Mapping):
            return {name: self._attribute(name, member) for name, member in value.items()}
        if isinstance(value, Sequence):
            items = [self._attribute(key, item) for item in value]
            return items if isinstance(value, list) else tuple(items)
        # Whatever serialises another object might write out a secret that was never searched.
        is_scalar = value is None or isinstance(value, int | float)
        return value if is_scalar else f"<{type(value).__qualname__}>"

    def _until_stable(self, value: _T, redact: Callable[[Scanner, _T], _T]) -> _T:
        """Redact until nothing changes, since a secret learnt late may also appear earlier."""
        # A run may be a whole process, which loads its .env file after the run has begun.
        self._known.refresh()
        for _ in range(_MAX_PASSES):
            redacted = redact(self._scanner, value)
            if redacted is value:
                break
            value = redacted
        return value


def personal_data_in(value: Any) -> dict[str, int]:
    """Count each built-in kind of personal data in text or JSON data: `{"email": 2, "card": 1}`.

    It counts what the rules would replace, so pseudonyms do not count. It needs no key.
    """
    throwaway, issued = Pseudonyms(os.urandom(32)), set()

    def pseudonym(rule: str, found: str) -> str:
        name = throwaway(rule, found)
        issued.add(name.partition("@")[0])
        return name

    redactor = Redactor(Rules(KINDS), pseudonym)
    redacted = redactor.body(value) if isinstance(value, str) else redactor.data(value)
    if not issued:
        return {}
    counts = Counter(
        found["rule"]
        for found in PSEUDONYM.finditer(json.dumps(redacted, default=repr))
        if f"redacted-{found['rule']}-{found['tag']}" in issued
    )
    return {kind: counts[kind] for kind in KINDS if counts[kind]}
