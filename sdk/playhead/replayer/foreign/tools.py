"""Answers calls of tools and searches from other people's spans."""

from __future__ import annotations

from dataclasses import replace

import playhead_semconv as semconv
from playhead.boundary.scope import Call
from playhead.dialects.fields import as_object
from playhead.envelope import values
from playhead.envelope.difference import Difference
from playhead.envelope.node import GENERATOR_SHAPES, Node, Source
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.divergence import Finding
from playhead.replayer.foreign import arguments
from playhead.replayer.foreign.match_state import ForeignMatchState, one_too_many
from playhead.replayer.matching.policy import Choice


class ToolCalls:
    def __init__(self, ledger: ForeignMatchState) -> None:
        self._ledger = ledger
        self._spans = [n for n in ledger.recording.nodes if n.kind in ("tool", "retrieval")]
        self._hooked: set[str] = set()

    def unused(self) -> tuple[list[Node], list[Node]]:
        """Those of a tool that the program did call through a hook, and the others."""
        ledger = self._ledger
        left = [
            span
            for span in self._spans
            if span.id not in ledger.used and span.id not in ledger.ignoring.left_out
        ]
        skipped = [span for span in left if span.name in self._hooked]
        return skipped, [span for span in left if span.name not in self._hooked]

    def choose(self, call: Call, captured: CapturedCall, site: str) -> Choice | Finding:
        ledger = self._ledger
        # A search is seldom named alike by Playhead and by a span, so its query has to identify it.
        alike = [span for span in self._spans if span.name == captured.name] or [
            span for span in self._spans if span.kind == captured.kind == "retrieval"
        ]
        self._hooked.add(captured.name)
        unused = [span for span in alike if span.id not in ledger.used]
        live = ledger.always_live(captured.kind, captured.name)
        for span in (*unused, *ledger.spare(alike)):
            if self._compare(span, call, captured)[0] is None:
                ledger.matcher.spare.pop(span.id, None)
                return self._serve(span, call, captured, site, live, "recorded")
        if not unused:
            change = f"{captured.kind}:{captured.name} ran live, and has no span."
            if choice := ledger.beyond_the_spans(captured, live, change):
                return choice
            never = "It has no span, so there is no result to serve. It was not run."
            return ledger.without_span(captured, site, one_too_many(alike) or never)
        span = unused[0]
        if span.id in ledger.ignoring.left_out:
            return self._serve(span, call, captured, site, live, "recorded")
        difference = self._compare(span, call, captured)[0]
        assert difference is not None
        finding = ledger.changed(span, difference, site)
        if span.cut:
            finding = ledger.without_content(span, "the arguments", site)
        given = ledger.plan.override_for(span, captured.kind, captured.name) is not None
        live = (
            live or span.id in ledger.live_ids or (not given and ledger.falls_back(span, captured))
        )
        if not (live or given or ledger.options.match == "order"):
            return finding
        ledger.changes.append(finding.text())
        return self._serve(span, call, captured, site, live, "stale")

    def _compare(
        self, span: Node, call: Call, captured: CapturedCall
    ) -> tuple[Difference | None, list[str]]:
        ledger = self._ledger
        if "input" not in span.attributes.get(semconv.FOREIGN_KEPT, ()):
            return None, ["the arguments"]
        recorded = arguments.as_json(ledger.redactor.data(span.input_data))
        now = as_object(arguments.as_json(captured.data))
        *sides, unkept = arguments.paired(recorded, now, call.function)
        difference = ledger.difference(span, *sides)
        return difference, [f"the argument {name}" for name in unkept]

    def _serve(
        self, span: Node, call: Call, captured: CapturedCall, site: str, live: bool, source: Source
    ) -> Choice | Finding:
        ledger = self._ledger
        if choice := ledger.overridden(span, captured):
            return choice
        if live or span.id in ledger.live_ids:
            ledger.used.add(span.id)
            # An inner span of the same call, as a framework's and a decorator's make, goes with it.
            inner = ledger.recording.children(span)
            ledger.used.update(n.id for n in inner if (n.kind, n.name) == (span.kind, span.name))
            return Choice(None, "live", captured)
        output = None
        if span.error_data is None:
            if span.cut or "output" not in span.attributes.get(semconv.FOREIGN_KEPT, ()):
                return ledger.without_content(span, "the result", site)
            try:
                output = self._output(span, call)
            except Exception as error:  # The program's own types may refuse it in any way.
                line = f"Its result cannot be rebuilt from what the span kept. {error}"
                return ledger.explain.cannot_serve(span, site, line)
        ledger.used.update(node.id for node in ledger.recording.subtree(span))
        lost = "the attributes of the error" if span.error_data else "the type of the result"
        ledger.not_kept(span, [*self._compare(span, call, captured)[1], lost])
        answer = replace(span, shape=call.shape, output_data=output, attributes={})
        return Choice(answer, source, captured)

    def _output(self, span: Node, call: Call) -> values.Json:
        found = arguments.result(span, call.function)
        if call.from_plain is not None:
            found = call.from_plain(found)
        elif span.kind == "retrieval" and call.function is None:
            raise TypeError("Playhead cannot make this framework's documents from a span.")
        if call.shape in GENERATOR_SHAPES:
            return [values.encode(item) for item in (found if isinstance(found, list) else [found])]
        return values.encode(found)
