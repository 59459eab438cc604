"""Decides, by the options, whether a call is served, runs, or is a divergence."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.envelope.digest import fingerprint
from playhead.envelope.node import EXECUTING_KINDS, Node, Source
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector, series
from playhead.record.intake import Intake
from playhead.replay.comparing import Comparison
from playhead.replay.divergence import Finding
from playhead.replay.matching import Matcher
from playhead.replay.options import Options
from playhead.replay.placing import Placer


class Choice(NamedTuple):
    recorded: Node | None
    """The call's counterpart. Only a call that runs can do without one."""
    source: Source
    call: Intake


class Chooser:
    def __init__(
        self, recording: Recording, options: Options, matcher: Matcher, comparison: Comparison
    ) -> None:
        self._options, self._matcher, self._comparison = options, matcher, comparison
        self._explain = comparison.explain
        self._placer = Placer(comparison.bindings, matcher, comparison.ignoring)
        self._live = [Selector.parse(text) for text in options.live]
        self.live_ids = {
            node.id
            for selector in self._live
            for node in selector.require(recording.nodes, options.spell("live"))
        }

    def executes(self, recorded: Node) -> bool:
        return recorded.kind in EXECUTING_KINDS or recorded.id in self.live_ids

    def choose(self, parent: Choice | None, call: Intake, lane: str) -> Choice | Finding:
        """`parent` is what was chosen for the node that the call is made in."""
        bindings, above = self._comparison.bindings, parent.recorded if parent else None
        if not bindings.recorded:
            return self._choose(parent, call, lane)
        call, proposal = self._placer.place(above, call, lane)
        choice = self._choose(parent, call, lane)
        if isinstance(choice, Choice) and choice.recorded is not None:
            bindings.bind(proposal, choice.recorded, "input")
        return choice

    def _choose(self, parent: Choice | None, call: Intake, lane: str) -> Choice | Finding:
        # A live `@llm` function is live only if its request is.
        is_its_request = call.kind == "http" and semconv.DIALECT in call.attributes
        inherits = is_its_request and parent is not None and parent.source == "live"
        always_live = inherits or any(
            each.ordinal is None and each.covers(call.kind, call.name) for each in self._live
        )
        above = parent.recorded if parent else None
        if parent is not None and above is None:
            if always_live or call.kind in EXECUTING_KINDS:
                return Choice(None, "live" if always_live else "recorded", call)
            line = "The live call around it was not recorded, so there is no answer to serve."
            return self._explain.new_call(call, callers.call_site(), [line])

        if (match := self._matcher.equal(above, call, lane)) is not None:
            node = match.node
            if match.masked:
                unknown = f"{node.selector}: a credential or an upload in its input"
                self._comparison.unchecked[unknown] = None
                call = replace(call, data=node.input_data, fingerprint=fingerprint(node.input_data))
            return Choice(
                node, "live" if inherits or node.id in self.live_ids else "recorded", call
            )

        expected, site = self._matcher.next(above, call, lane), callers.call_site()
        changes = self._comparison.changes
        if expected is None:
            if always_live and parent is not None:
                changes.append(f"{series(call.kind, call.name)} ran live, and was not recorded.")
                return Choice(None, "live", call)
        elif inherits or expected.id in self.live_ids:
            changes.append(self._explain.changed_input(expected, call, site).text())
            return Choice(expected, "live", call)
        elif expected.id in self._comparison.ignoring.left_out:
            return Choice(expected, "recorded", call)
        elif self._options.match == "order":
            changes.append(self._explain.changed_input(expected, call, site).text())
            return Choice(expected, "recorded" if call.kind in EXECUTING_KINDS else "stale", call)
        return self._explain.unmatched(above, call, lane, site)
