"""Matches calls of tools and retrievers with foreign spans, and answers them."""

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
from playhead.replayer.matching.call_matcher import Choice


class ToolCalls:
    """Chooses among the tool and retrieval spans, by name first and then by arguments."""

    def __init__(self, state: ForeignMatchState) -> None:
        self._state = state
        self._spans = [n for n in state.recording.nodes if n.kind in ("tool", "retrieval")]
        self._hooked: set[str] = set()

    def unused(self, *, was_hooked: bool) -> list[Node]:
        """Return unused spans: of tools that a hook saw if `was_hooked`, else of the others."""
        spans = self._state.unused(self._spans)
        return [span for span in spans if (span.name in self._hooked) == was_hooked]

    def choose(self, call: Call, captured: CapturedCall) -> Choice | Finding:
        state = self._state
        # A search is seldom named alike by Playhead and by a span, so its query has to identify it.
        similar = [span for span in self._spans if span.name == captured.name] or [
            span for span in self._spans if span.kind == captured.kind == "retrieval"
        ]
        self._hooked.add(captured.name)
        unused = [span for span in similar if span.id not in state.used]
        reusable = [span for span in similar if span.id in state.reusable]
        live = state.always_live(captured)
        for span in (*unused, *reusable):
            if self._compare(span, call, captured)[0] is None:
                state.reusable.pop(span.id, None)
                return self._serve(span, call, captured, live, "recorded")
        if not unused:
            change = f"{captured.kind}:{captured.name} ran live, and has no span."
            if choice := state.choose_new(captured, live, change):
                return choice
            never = "It has no span, so there is no result to serve. It was not run."
            return state.no_span(captured, one_too_many(similar) or never)
        span = unused[0]
        if span.id in state.ignored_ids:
            return self._serve(span, call, captured, live, "recorded")
        difference = self._compare(span, call, captured)[0]
        assert difference is not None
        finding = state.changed_input(span, difference)
        if span.cut:
            finding = state.no_content(span, "the arguments")
        is_overridden = state.plan.override_for(span, captured.kind, captured.name) is not None
        live = live or span.id in state.live_ids
        live = live or (not is_overridden and state.falls_back(span, captured))
        if not (live or is_overridden or state.options.match == "order"):
            return finding
        state.changes.append(finding.text())
        return self._serve(span, call, captured, live, "stale")

    def _compare(
        self, span: Node, call: Call, captured: CapturedCall
    ) -> tuple[Difference | None, list[str]]:
        state = self._state
        if "input" not in span.attributes.get(semconv.FOREIGN_KEPT, ()):
            return None, ["the arguments"]
        recorded = arguments.as_json(state.redactor.data(span.input_data))
        now = as_object(arguments.as_json(captured.data))
        *sides, not_kept = arguments.paired(recorded, now, call.function)
        difference = state.difference(span, *sides)
        return difference, [f"the argument {name}" for name in not_kept]

    def _serve(
        self, span: Node, call: Call, captured: CapturedCall, live: bool, source: Source
    ) -> Choice | Finding:
        state = self._state
        if choice := state.override(span, captured):
            return choice
        if live or span.id in state.live_ids:
            state.used.add(span.id)
            # A framework and a decorator may both trace one call, so the inner span is used too.
            inner = state.recording.children(span)
            state.used.update(n.id for n in inner if (n.kind, n.name) == (span.kind, span.name))
            return Choice(None, "live", captured)
        output = None
        if span.error_data is None:
            if span.cut or "output" not in span.attributes.get(semconv.FOREIGN_KEPT, ()):
                return state.no_content(span, "the result")
            try:
                output = self._output(span, call)
            except Exception as error:  # The program's own types may refuse it in any way.
                line = f"Its result cannot be rebuilt from what the span kept. {error}"
                return state.explain.cannot_serve(span, line)
        state.used.update(node.id for node in state.recording.subtree(span))
        lost = "the attributes of the error" if span.error_data else "the type of the result"
        state.note_not_kept(span, [*self._compare(span, call, captured)[1], lost])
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
