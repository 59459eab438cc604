"""Redacts received spans, and marks those that it changed."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

import playhead_semconv as semconv
from playhead_exporter.collect.scrubbing import Scrubber
from playhead_exporter.otlp import SpanData, run_id_of
from playhead_exporter.redact import Redactor, Rules
from playhead_exporter.ship.checks import checked, damage, with_checks

Mend = Callable[[SpanData, SpanData], SpanData]

_MOST_RUNS = 64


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
        self._innocent = self._scrubber()
        self._by_run: dict[str, Scrubber] = {}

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

    def _scrubber(self) -> Scrubber:
        redactor = Redactor(self._rules, self._pseudonym)
        if self._token:
            redactor.learn_headers([("authorization", f"Bearer {self._token}")])
        return Scrubber(redactor, self._rules.fields if self._rules else ())

    def _clean_run(self, run_id: str, spans: list[SpanData]) -> list[SpanData]:
        scrubber = self._by_run.get(run_id, self._innocent)
        first = [scrubber.span(span) for span in spans]
        if all(new is old for new, old in zip(first, spans, strict=True)):
            return spans
        if scrubber is self._innocent:
            self._innocent = self._scrubber()
        self._by_run.pop(run_id, None)
        self._by_run[run_id] = scrubber
        if len(self._by_run) > _MOST_RUNS:
            del self._by_run[next(iter(self._by_run))]
        # A secret that one span gave away may be in an earlier one too.
        second = [scrubber.span(span) for span in first]
        return [
            old if new is old else _marked(self._restated(old, new), scrubber.rules)
            for new, old in zip(second, spans, strict=True)
        ]

    def _restated(self, before: SpanData, after: SpanData) -> SpanData:
        after = self._mend(before, after)
        # New checks on a payload that came cut would hide the cut.
        if semconv.CONTENT_CHECKS in before.attributes and damage(before) is None:
            return with_checks(after, checked(before))
        return after


def _marked(span: SpanData, rules: Sequence[str]) -> SpanData:
    earlier = span.attributes.get(semconv.REDACTED)
    names = dict.fromkeys(map(str, [*(earlier if isinstance(earlier, tuple) else ()), *rules]))
    return replace(span, attributes={**span.attributes, semconv.REDACTED: tuple(names)})
