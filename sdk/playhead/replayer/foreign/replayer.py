"""A replay of other people's spans. The block is the root, and agents and steps simply run."""

from __future__ import annotations

import re
from dataclasses import replace

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.scope import Call
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.divergence import Divergence, Finding
from playhead.replayer.foreign.match_state import ForeignMatchState, listed
from playhead.replayer.foreign.models import ModelCalls
from playhead.replayer.foreign.tools import ToolCalls
from playhead.replayer.isolation import Children
from playhead.replayer.matching.outcomes import Comparison
from playhead.replayer.matching.policy import Choice
from playhead.replayer.node import ReplayedNode
from playhead.replayer.options import Options
from playhead.replayer.replayer import Replayer

# The frameworks' state nodes that change nothing outside the process.
_ONLY_READS = re.compile(
    r"checkpoint|tool_effects|model_cache|session\.get_items|printed|.+ context"
)


class _InputsOnly(Comparison):
    """A span says neither how far a stream was read nor what exactly a call returned."""

    def counts(self, recorded: Node) -> bool:
        return False


class ForeignReplayer(Replayer):
    def __init__(self, recording: Recording, options: Options, children: Children) -> None:
        super().__init__(recording, replace(options, live=()), children)
        self.options = options
        self._ledger = ledger = ForeignMatchState(
            recording, options, self.run.redactor, self.privacy.bindings
        )
        self.matcher, self.plan = ledger.matcher, ledger.plan
        self.comparison = _InputsOnly(
            self.ignoring, self.explain, self.privacy.bindings, False, ledger.changes
        )
        self._models, self._tools = ModelCalls(recording, options, ledger), ToolCalls(ledger)

    def passes(self, call: Call) -> bool:
        if call.kind == "llm" and call.shape != "exchange":
            note = f"The function llm:{call.name} ran: only its requests are served from spans."
        elif call.kind == "state" and (
            call.at_hand is not None or _ONLY_READS.fullmatch(call.name)
        ):
            note = f"state:{call.name} was taken as it is now: spans hold no state."
        else:
            return super().passes(call)
        self.check()
        self.notes[note] = None
        return True

    def choose(
        self, parent: ReplayedNode | None, call: Call, captured: CapturedCall, lane: str
    ) -> Choice | Finding:
        if captured.kind in EXECUTING_KINDS:
            return Choice(None, "recorded", captured)
        site = callers.call_site()
        if captured.kind == "llm":
            return self._models.choose(captured, site)
        if captured.kind in ("tool", "retrieval"):
            return self._tools.choose(call, captured, site)
        # No span could answer these, so they are part of whatever was asked to run live.
        ledger = self._ledger
        named = ledger.always_live(captured.kind, captured.name) or ledger.falls_back(
            None, captured
        )
        if named or (parent and parent.live_above):
            return Choice(None, "live", captured)
        what = "HTTP response" if captured.kind == "http" else "state"
        line = f"Spans of other instrumentation hold no {what} to serve. The call was not made."
        return self._ledger.without_span(captured, site, line)

    def root_facts(self, call: Call) -> dict[str, object]:
        return {**super().root_facts(call), semconv.RUN_ROOT: "block"}

    def divergence(self) -> Divergence:
        self.entropy.ran_out.clear()  # No span holds a clock value, so all of them were new.
        return super().divergence()

    def review(self, result: Recording) -> list[Node]:
        ledger, recording = self._ledger, self.recording
        skipped, unhooked = self._tools.unused()
        unused = sorted([*self._models.unused(), *skipped], key=lambda node: node.start_ns)
        for finding in filter(None, [self._ending(result.root)]):
            if self.options.strict:
                self.fail(finding)
            ledger.changes.append(finding.text())
        if unused and self.options.strict:
            advice = (
                f"To allow that, pass {self.options.spell('match', 'order')}, or "
                f"{self.options.spell('ignore', unused[0].selector)}."
            )
            self.fail(replace(self.explain.unused(unused), advice=(advice,)))
        self.comparison.unchecked.update(dict.fromkeys(ledger.unchecked()))
        notes = [
            "These spans are from other instrumentation. They have no digest, so this replay is no "
            "proof: it compared what they kept of each call, and no agent's output, clock or order."
        ]
        unhooked += [n for n in recording.nodes if _is_outside(n) and n.id not in ledger.used]
        if unhooked:
            notes.append(
                f"No hook served {listed([node.selector for node in unhooked])}. If the program "
                "made those calls, they ran as unmarked code."
            )
        notes += [f"The live selector {each} matched no call." for each in ledger.idle_selectors()]
        if self.finding is None:  # They would be given as hints, and explain no divergence.
            self.notes.update(dict.fromkeys(notes))
        self.entropy.ran_out.clear()
        return unused

    def _ending(self, now: Node) -> Finding | None:
        """An error may have been raised again outside the spans, so any failed one excuses it."""
        root, order = self.recording.root, self.options.spell("match", "order")
        exited = now.error_text in ("SystemExit", "SystemExit: 0", "SystemExit: None")
        if now.state != "raised" or exited or any(node.failed for node in self.recording.nodes):
            return None
        lines = "In the recording nothing failed.", f"Now it raised {now.error_text[:300]}."
        advice = f"To have this reported, and not fail the replay, pass {order}."
        return Finding(root.selector, root.title, lines, (advice,), path="error")


def _is_outside(span: Node) -> bool:
    """Whether it is a call to another system, such as a database."""
    return span.kind == "http" or any(
        key.startswith(("db.", "rpc.", "messaging.")) for key in span.attributes
    )
