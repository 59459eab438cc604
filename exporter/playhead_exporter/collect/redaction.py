"""Redacts received spans, and marks those that it changed."""

import json
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import playhead_semconv as semconv
from playhead_exporter.client.integrity import find_damage, read_checksums, with_checksums
from playhead_exporter.otlp import SpanData, run_id_of
from playhead_exporter.redact import Redactor, Rules
from playhead_exporter.redact.secrets.names import secrecy_of

_MAX_RUNS = 64
# The attributes that give a run its structure. Only credentials are redacted from them, since a
# rule for personal data could mistake their digits for, say, a phone number.
_STRUCTURE = frozenset(
    {
        *(semconv.RUN_SENDER, semconv.RUN_STARTUP),
        *(semconv.RUN_ID, semconv.RUN_DIGEST, semconv.RUN_LINK, semconv.RUN_RESUMES),
        semconv.RUN_STARTED_BY,
        *(semconv.RUN_STATUS, semconv.RUN_ROOT, semconv.RUN_HASH_SEED, semconv.RUN_VERSIONS),
        *(semconv.RUN_REDACTION, semconv.RUN_PSEUDONYMS, semconv.RUN_PSEUDONYM_KEY_ID),
        *(semconv.RUN_BUILD_ID, semconv.RUN_ENTRY_POINT, semconv.RUN_ENTRY_FILE),
        *(semconv.NODE_PARENT, semconv.NODE_KIND, semconv.NODE_STATE, semconv.NODE_SHAPE),
        *(semconv.NODE_SOURCE, semconv.NODE_SITE, semconv.NODE_LANE, semconv.NODE_ORDER),
        *(semconv.NODE_MOMENTS, semconv.ENTROPY, semconv.DIALECT, semconv.CONTENT_CHECKS),
    }
)
# These names are the conventions', not the user's: `field:name` does not mean `gen_ai.tool.name`.
_CONVENTIONAL = re.compile(
    r"playhead\..*|gen_ai\.(?:input|output)\.messages|gen_ai\.tool\..*"
    r"|(?:gen_ai|llm|tool|service|telemetry|server|error|traceloop\.entity)\."
    r"(?!.*user)(?:.*\.)?(?:name|id|type|version|address)"
)
_EXCHANGE = frozenset({"method", "url", "path", "query", "status", "body", "base64"})


class SpanRedactor:
    """Applies one redactor to every part of a span. `fields` are the paths of its field rules."""

    def __init__(self, redactor: Redactor, fields: tuple[str, ...]) -> None:
        self.rules, self._redactor, self._fields = redactor.rules, redactor, fields
        self._credentials = Redactor() if len(redactor.rules) > 1 else redactor
        # The last resource and scope that needed no change. Most of a sender's spans share them.
        self._clean_source: tuple[object, ...] = ()

    def span(self, span: SpanData) -> SpanData:
        """Return the span redacted, or the same object if it needs no change."""
        text, clean = self._redactor.text, self._attributes
        parts: dict[str, Any] = {"name": text(span.name), "attributes": clean(span.attributes)}
        if span.events:
            parts["events"] = tuple(
                replace(event, name=text(event.name), attributes=clean(event.attributes))
                for event in span.events
            )
        if span.links:
            parts["links"] = tuple(replace(x, attributes=clean(x.attributes)) for x in span.links)
        if span.status_message:
            parts["status_message"] = text(span.status_message)
        if (source := (span.resource, span.scope_name, span.scope_version)) != self._clean_source:
            parts["resource"], parts["scope_name"] = clean(span.resource), text(span.scope_name)
            parts["scope_version"] = self._credentials.text(span.scope_version)
        if all(value == getattr(span, name) for name, value in parts.items()):
            self._clean_source = source
            return span
        self._clean_source = ()  # What was found here may be in the resource too.
        return replace(span, **parts)

    def _attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if not attributes:
            return attributes
        content, structure, unnamed, exchanges = {}, {}, {}, {}
        is_exchange = attributes.get(semconv.NODE_SHAPE) == "exchange"
        for key, value in attributes.items():
            if key in _STRUCTURE and _is_structure(key, value):
                structure[key] = value
            elif not (self._fields and self._is_conventional(key) and _is_text(value)):
                content[key] = value
            elif is_exchange and key in (semconv.INPUT, semconv.OUTPUT):
                exchanges[key] = self._exchange(value)
            else:
                unnamed[key] = value
        cleaned = self._redactor.attributes(content) | _by_value(structure, self._credentials)
        cleaned |= _by_value(unnamed, self._redactor) | exchanges
        return attributes if cleaned == attributes else cleaned

    def _is_conventional(self, key: str) -> bool:
        return (
            bool(_CONVENTIONAL.fullmatch(key)) and key not in self._fields and not secrecy_of(key)
        )

    def _exchange(self, text: Any) -> Any:
        """Redact an HTTP node's JSON. `field:` rules ignore its top-level keys, such as `path`."""
        try:
            members = json.loads(text)
            if isinstance(members, dict) and members.keys() <= _EXCHANGE:
                coded = {key: members.pop(key) for key in members.keys() & {"base64"}}
                if (cleaned := _by_value(members, self._redactor)) is members:
                    return text
                return json.dumps(cleaned | coded, separators=(",", ":"))
        except (ValueError, TypeError, RecursionError):
            pass
        return self._redactor.data(text)


class BatchRedactor:
    """Redacts batches of spans, remembering the secrets of each run separately.

    A secret that is learnt in one run is removed from the rest of that run, and from no other.
    Otherwise one sender could have any word removed from everyone's runs, by calling it a password.
    `repair(before, after)` updates the attributes that describe a span's content after redaction.
    `token` is the server's own bearer token, which is redacted too.
    """

    def __init__(
        self,
        rules: Rules | None = None,
        pseudonym: Callable[[str, str], str] | None = None,
        *,
        repair: Callable[[SpanData, SpanData], SpanData] = lambda before, after: after,
        token: str | None = None,
    ) -> None:
        self._rules, self._pseudonym, self._repair, self._token = rules, pseudonym, repair, token
        self._lock = threading.Lock()
        # Runs share this one, and what it knows to be clean, until it changes a span and so may
        # have learnt something. Then it belongs to that span's run.
        self._shared = self._scrubber()
        self._by_run: dict[str, SpanRedactor] = {}

    def clean(self, spans: Sequence[SpanData]) -> list[SpanData]:
        """Return the spans redacted, in order. One that needs no change is the same object."""
        indexes: dict[str, list[int]] = {}
        for index, span in enumerate(spans):
            indexes.setdefault(run_id_of(span), []).append(index)
        cleaned = list(spans)
        for run_id, own in indexes.items():
            with self._lock:
                results = self._clean_run(run_id, [spans[index] for index in own])
            for index, result in zip(own, results, strict=True):
                cleaned[index] = result
        return cleaned

    def _scrubber(self) -> SpanRedactor:
        redactor = Redactor(self._rules, self._pseudonym)
        if self._token:
            redactor.learn_headers([("authorization", f"Bearer {self._token}")])
        return SpanRedactor(redactor, self._rules.fields if self._rules else ())

    def _clean_run(self, run_id: str, spans: list[SpanData]) -> list[SpanData]:
        scrubber = self._by_run.get(run_id, self._shared)
        first = [scrubber.span(span) for span in spans]
        if all(new is old for new, old in zip(first, spans, strict=True)):
            return spans
        if scrubber is self._shared:
            self._shared = self._scrubber()
        self._by_run.pop(run_id, None)
        self._by_run[run_id] = scrubber
        if len(self._by_run) > _MAX_RUNS:
            del self._by_run[next(iter(self._by_run))]
        # Redact again: a secret that was found in one span may be in an earlier one too.
        second = [scrubber.span(span) for span in first]
        return [
            old if new is old else _marked(self._repaired(old, new), scrubber.rules)
            for new, old in zip(second, spans, strict=True)
        ]

    def _repaired(self, before: SpanData, after: SpanData) -> SpanData:
        after = self._repair(before, after)
        # New checksums on a payload that arrived truncated would hide the truncation.
        if semconv.CONTENT_CHECKS in before.attributes and find_damage(before) is None:
            return with_checksums(after, read_checksums(before))
        return after


def _marked(span: SpanData, rules: Sequence[str]) -> SpanData:
    earlier = span.attributes.get(semconv.REDACTED)
    names = dict.fromkeys(map(str, [*(earlier if isinstance(earlier, tuple) else ()), *rules]))
    return replace(span, attributes={**span.attributes, semconv.REDACTED: tuple(names)})


def _by_value(attributes: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """Redact attributes by their values alone, so that no field rule matches their names."""
    if not attributes:
        return attributes
    alone = [[value] for value in attributes.values()]
    if (cleaned := redactor.data(alone)) is alone:
        return attributes
    return {key: value for key, [value] in zip(attributes, cleaned, strict=True)}


def _is_structure(key: str, value: object) -> bool:
    # Entropy is clock and random values, unless the user typed something.
    return _is_text(value) and not (key == semconv.ENTROPY and '"input"' in str(value))


def _is_text(value: object) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str)
