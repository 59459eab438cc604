"""Replaces personal data in a stored run, as if it had been recorded with the redaction rules."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import playhead_semconv as semconv
from playhead.admin.derived.node_redactor import NodeRedactor
from playhead.envelope.recording import Recording
from playhead.recorder.redaction import Pseudonym, key_id
from playhead.recorder.spans.codec import is_node
from playhead_exporter.otlp import SpanData
from playhead_exporter.redact import Pseudonyms, Redactor, Rules, pseudonym_key


class Pseudonymiser:
    """Redacts recordings and commands, giving each value the same pseudonym throughout."""

    def __init__(self, rules: Rules, pseudonym: Pseudonym | None = None) -> None:
        """`pseudonym` makes each value's pseudonym. By default it uses a random, unsaved key."""
        self._rules, self._pseudonym = rules, pseudonym or Pseudonyms(os.urandom(32))
        self._found: defaultdict[str, set[str]] = defaultdict(set)
        self._in_this_run: set[str] = set()
        self._redactor = Redactor(rules, self._issue)
        self._nodes = NodeRedactor(self._redactor, rules.fields)

    @classmethod
    def for_user(cls, rules: Rules, key: str | None, recording: Recording) -> Pseudonymiser:
        """Create one with the user's key, or a random key if the run has another key's pseudonyms.

        A replay checks all of a run's pseudonyms against one key. If two keys made them, nobody may
        hold the key that the run names, or that check would fail.
        """
        own = Pseudonyms(pseudonym_key(key))
        roots = (run.root.attributes for run in (recording, *recording.linked))
        used = {x.get(semconv.RUN_PSEUDONYM_KEY_ID) for x in roots if semconv.RUN_PSEUDONYMS in x}
        fits = used <= {key_id(own)} and not recording.redacted_on_receipt
        return cls(rules, own if fits else None)

    @property
    def found(self) -> dict[str, int]:
        """How many distinct values each rule has replaced so far."""
        return {rule: len(pseudonyms) for rule, pseudonyms in sorted(self._found.items())}

    def recording(self, recording: Recording) -> Recording:
        """Return the run and its linked runs, redacted. Pass it to `derive` to update digests."""
        # Scan first: a value that a field rule finds may also appear earlier, in plain text.
        self.scan(recording)
        return replace(self._run(recording), linked=tuple(map(self._run, recording.linked)))

    def command(self, words: Sequence[str]) -> tuple[str, ...]:
        return tuple(self._redactor.command(words))

    def scan(self, recording: Recording) -> None:
        """Scan a recording, and add its personal data to `found`."""
        for run in (recording, *recording.linked):
            self._run(run)

    def scan_raw_spans(self, spans: Sequence[SpanData]) -> None:
        """Add to `found` what only the raw spans hold: resources, open nodes and foreign spans."""
        ended = (x for x in spans if is_node(x) and x.attributes.get(semconv.NODE_STATE) != "open")
        finals = {span.span_id: span for span in ended}
        for span in spans:
            self._nodes.scan_span(span, finals.get(span.span_id))

    def _run(self, run: Recording) -> Recording:
        self._in_this_run = set()
        root, *others = map(self._nodes.node, run.nodes)
        gaps = tuple(map(self._redactor.text, run.gaps))
        stated = dict(root.attributes)
        names = *stated.get(semconv.RUN_REDACTION, ()), *self._rules.names
        stated[semconv.RUN_REDACTION] = tuple(dict.fromkeys(names))
        stated[semconv.RUN_PSEUDONYM_KEY_ID] = key_id(self._pseudonym)
        if listed := self._in_this_run.union(stated.get(semconv.RUN_PSEUDONYMS, ())):
            stated[semconv.RUN_PSEUDONYMS] = tuple(sorted(listed))
        return replace(run, nodes=(replace(root, attributes=stated), *others), gaps=gaps)

    def _issue(self, rule: str, value: str) -> str:
        pseudonym = self._pseudonym(rule, value)
        self._found[rule].add(pseudonym)
        self._in_this_run.add(pseudonym)
        return pseudonym
