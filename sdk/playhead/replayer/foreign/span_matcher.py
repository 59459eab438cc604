"""Routes each call to the matcher for foreign model spans or to that for tool spans."""

from __future__ import annotations

from collections.abc import Iterator

from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.replayer.divergence import Finding
from playhead.replayer.foreign.match_state import ForeignMatchState, listed
from playhead.replayer.foreign.models import ModelCalls
from playhead.replayer.foreign.tools import ToolCalls
from playhead.replayer.matching.call_matcher import Choice, IncomingCall
from playhead.replayer.matching.context import MatchContext
from playhead_exporter.redact import Redactor


class SpanMatcher:
    """The `CallMatcher` for foreign spans. A span may answer a call wherever it is in the tree."""

    def __init__(self, context: MatchContext, redactor: Redactor) -> None:
        self._state = state = ForeignMatchState(context, redactor)
        self._models, self._tools = ModelCalls(state), ToolCalls(state)
        self.changes = state.changes

    @property
    def unchecked(self) -> list[str]:
        return self._state.unchecked()

    def choose(self, incoming: IncomingCall) -> Choice | Finding:
        state, call = self._state, incoming.captured
        if call.kind in EXECUTING_KINDS:
            return Choice(None, "recorded", call)
        if call.kind == "llm":
            return self._models.choose(incoming)
        if call.kind in ("tool", "retrieval"):
            assert incoming.original is not None
            return self._tools.choose(incoming.original, call)
        # No span could answer any other call, so it is part of whatever was asked to run live.
        if state.always_live(call) or state.falls_back(None, call) or incoming.is_inside_live:
            return Choice(None, "live", call)
        what = "HTTP response" if call.kind == "http" else "state"
        line = f"Spans of other instrumentation hold no {what} to serve. The call was not made."
        return state.no_span(call, line)

    def unused(self) -> list[Node]:
        spans = [*self._models.unused(), *self._tools.unused(was_hooked=True)]
        return sorted(spans, key=lambda span: span.start_ns)

    def notes(self) -> Iterator[str]:
        """Yield notes on the spans that no hook served, and on unused `live=` selectors."""
        state = self._state
        unhooked = self._tools.unused(was_hooked=False)
        unhooked += [n for n in state.recording.nodes if _is_external(n) and n.id not in state.used]
        if unhooked:
            yield (
                f"No hook served {listed([span.selector for span in unhooked])}. If the program "
                "made those calls, they ran as unmarked code."
            )
        for selector in state.idle_selectors():
            yield f"The live selector {selector} matched no call."


def _is_external(span: Node) -> bool:
    """Whether a span is of a call to another system, such as a database."""
    prefixes = "db.", "rpc.", "messaging."
    return span.kind == "http" or any(key.startswith(prefixes) for key in span.attributes)
