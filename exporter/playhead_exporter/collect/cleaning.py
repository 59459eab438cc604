"""Redacts received spans, and marks those that it changed."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import playhead_semconv as semconv
from playhead_exporter.otlp import SpanData, run_id_of
from playhead_exporter.redact import Redactor, Rules
from playhead_exporter.ship.checks import checked, damage, with_checks

Mend = Callable[[SpanData, SpanData], SpanData]

REDACTED = "playhead.redacted"

_MOST_RUNS = 64

# These hold a run together, and a rule for personal data can mistake their digits for its own.
_STRUCTURE = frozenset(
    {
        *(semconv.RUN_ID, semconv.RUN_DIGEST, semconv.RUN_LINK, semconv.RUN_RESUMES),
        *(semconv.RUN_STATUS, semconv.RUN_ROOT, semconv.RUN_HASH_SEED, semconv.RUN_VERSIONS),
        *(semconv.RUN_REDACTION, semconv.RUN_PSEUDONYMS, semconv.RUN_PSEUDONYM_KEY_ID),
        *(semconv.RUN_BUILD_ID, semconv.RUN_ENTRY_POINT, semconv.RUN_ENTRY_FILE),
        *(semconv.NODE_PARENT, semconv.NODE_KIND, semconv.NODE_STATE, semconv.NODE_SHAPE),
        *(semconv.NODE_SOURCE, semconv.NODE_SITE, semconv.NODE_LANE, semconv.NODE_ORDER),
        *(semconv.NODE_MOMENTS, semconv.DIALECT, REDACTED, semconv.CONTENT_CHECKS),
    }
)


class Cleaner:
    """A secret that is learnt in one run is removed from the rest of that run, and from no other.

    Otherwise one sender could have any word removed from everyone's runs, by calling it a password.
    """

    def __init__(
        self,
        rules: Rules | None = None,
        pseudonym: Callable[[str, str], str] | None = None,
        *,
        mend: Mend = lambda before, after: after,
        token: str | None = None,
    ) -> None:
        """`mend` makes what a span says of its content true again after redaction."""
        self._rules, self._pseudonym, self._mend, self._token = rules, pseudonym, mend, token
        self._lock = threading.Lock()
        # Runs share this one, and what it knows to be clean, until it changes a span and so may
        # have learnt something. Then it belongs to that span's run.
        self._innocent = self._redactor()
        self._by_run: dict[str, Redactor] = {}
        self._credentials = Redactor()

    def clean(self, spans: Sequence[SpanData]) -> list[SpanData]:
        """A span that needs no change is returned as the same object."""
        places: dict[str, list[int]] = {}
        for place, span in enumerate(spans):
            places.setdefault(run_id_of(span), []).append(place)
        cleaned = list(spans)
        for run_id, own in places.items():
            with self._lock:
                results = self._clean_run(run_id, [spans[place] for place in own])
            for place, result in zip(own, results, strict=True):
                cleaned[place] = result
        return cleaned

    def _redactor(self) -> Redactor:
        redactor = Redactor(self._rules, self._pseudonym)
        if self._token:
            redactor.learn_headers([("authorization", f"Bearer {self._token}")])
        return redactor

    def _clean_run(self, run_id: str, spans: list[SpanData]) -> list[SpanData]:
        redactor = self._by_run.get(run_id, self._innocent)
        first = [self._redacted(span, redactor) for span in spans]
        if all(new is old for new, old in zip(first, spans, strict=True)):
            return spans
        if redactor is self._innocent:
            self._innocent, self._credentials = self._redactor(), Redactor()
        self._by_run.pop(run_id, None)
        self._by_run[run_id] = redactor
        if len(self._by_run) > _MOST_RUNS:
            del self._by_run[next(iter(self._by_run))]
        # A secret that one span gave away may be in an earlier one too.
        second = [self._redacted(span, redactor) for span in first]
        return [
            old if new is old else _marked(self._restated(old, new), redactor.rules)
            for new, old in zip(second, spans, strict=True)
        ]

    def _restated(self, before: SpanData, after: SpanData) -> SpanData:
        after = self._mend(before, after)
        # New checks on a payload that came cut would hide the cut.
        if semconv.CONTENT_CHECKS in before.attributes and damage(before) is None:
            return with_checks(after, checked(before))
        return after

    def _redacted(self, span: SpanData, redactor: Redactor) -> SpanData:
        def clean(attributes: dict[str, Any]) -> dict[str, Any]:
            return self._attributes(attributes, redactor)

        events = [(redactor.text(event.name), clean(event.attributes)) for event in span.events]
        parts: dict[str, Any] = {
            "name": redactor.text(span.name),
            "attributes": clean(span.attributes),
            "events": tuple(
                replace(event, name=name, attributes=attributes)
                for event, (name, attributes) in zip(span.events, events, strict=True)
            ),
            "links": tuple(replace(link, attributes=clean(link.attributes)) for link in span.links),
            "status_message": redactor.text(span.status_message),
            "resource": clean(span.resource),
            "scope_name": redactor.text(span.scope_name),
            "scope_version": self._credentials.text(span.scope_version),
        }
        if all(value == getattr(span, name) for name, value in parts.items()):
            return span
        return replace(span, **parts)

    def _attributes(self, attributes: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
        if not attributes:
            return attributes
        structure = {key: value for key, value in attributes.items() if _is_structure(key, value)}
        content = {key: value for key, value in attributes.items() if key not in structure}
        cleaned = redactor.attributes(content)
        if structure:
            values = self._credentials.data([[value] for value in structure.values()])
            cleaned = cleaned | {key: value for key, [value] in zip(structure, values, strict=True)}
        return attributes if cleaned == attributes else cleaned


def _is_structure(key: str, value: object) -> bool:
    if key == semconv.ENTROPY:  # Clock and random values, unless the user typed something.
        return isinstance(value, str) and '"input"' not in value
    return key in _STRUCTURE and isinstance(value, str | tuple) and _is_flat(value)


def _is_flat(value: str | tuple[object, ...]) -> bool:
    return isinstance(value, str) or all(isinstance(item, str) for item in value)


def _marked(span: SpanData, rules: Sequence[str]) -> SpanData:
    earlier = span.attributes.get(REDACTED)
    names = dict.fromkeys(map(str, [*(earlier if isinstance(earlier, tuple) else ()), *rules]))
    return replace(span, attributes={**span.attributes, REDACTED: tuple(names)})
