"""Replays a recording that was built from another tracer's spans."""

from __future__ import annotations

import re
from dataclasses import replace

import playhead_semconv as semconv
from playhead.boundary.scope import Call
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.replayer.divergence import Finding
from playhead.replayer.foreign.span_matcher import SpanMatcher
from playhead.replayer.messages import CLEAN_EXITS
from playhead.replayer.replayer import Replayer
from playhead.replayer.state import ReplayState

# The frameworks' state nodes that change nothing outside the process.
_ONLY_READS = re.compile(
    r"checkpoint|tool_effects|model_cache|session\.get_items|printed|.+ context"
)
_NO_PROOF = (
    "These spans are from other instrumentation. They have no digest, so this replay is no "
    "proof: it compared what they kept of each call, and no agent's output, clock or order."
)


class ForeignReplayer(Replayer):
    """Replays foreign spans. The root is the `with` block; agents and steps run uncompared."""

    matcher: SpanMatcher

    def __init__(self, state: ReplayState) -> None:
        super().__init__(state, SpanMatcher(state.matching, state.run.redactor))

    def is_unrecorded(self, call: Call) -> bool:
        is_harmless = call.at_hand is not None or _ONLY_READS.fullmatch(call.name)
        if call.kind == "llm" and call.shape != "exchange":
            note = f"The function llm:{call.name} ran: only its requests are served from spans."
        elif call.kind == "state" and is_harmless:
            note = f"state:{call.name} was taken as it is now: spans hold no state."
        else:
            return super().is_unrecorded(call)
        self.state.check()
        self.state.note(note)
        return True

    def _root_attributes(self, call: Call) -> dict[str, object]:
        return {**super()._root_attributes(call), semconv.RUN_ROOT: "block"}

    def review(self, result: Recording) -> list[Node]:
        state, options, unused = self.state, self.state.options, self.matcher.unused()
        if (finding := self._new_failure(result.root)) is not None:
            if options.strict:
                state.fail(finding)
            state.matching.comparison.changes.append(finding.text())
        if unused and options.strict:
            advice = (
                f"To allow that, pass {options.spell('match', 'order')}, or "
                f"{options.spell('ignore', unused[0].selector)}."
            )
            state.fail(replace(state.matching.explain.unused(unused), advice=(advice,)))
        if state.finding is None:  # Notes become a divergence's hints, and these explain none.
            state.notes.update(dict.fromkeys([_NO_PROOF, *self.matcher.notes()]))
        return unused

    def _new_failure(self, now: Node) -> Finding | None:
        """Return a finding if the root raised although no span had failed."""
        # An error may have been raised again outside the spans, so any failed span excuses it.
        has_failed_span = any(node.failed for node in self.state.recording.nodes)
        if now.state != "raised" or now.error_text in CLEAN_EXITS or has_failed_span:
            return None
        root, advice = self.state.recording.root, self.state.matching.explain.advise_reporting()
        lines = "In the recording nothing failed.", f"Now it raised {now.error_text[:300]}."
        return Finding(root.selector, root.title, lines, (advice,), path="error")
