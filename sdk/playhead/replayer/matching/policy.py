"""Decides, by the options, whether a call is served, runs, or is a divergence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.envelope.digest import fingerprint
from playhead.envelope.node import EXECUTING_KINDS, UNFINISHED_UPLOAD, Node, Source
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector, series
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.divergence import Finding
from playhead.replayer.linked_runs import starter_of
from playhead.replayer.matching import ignored_fields
from playhead.replayer.matching.matcher import Matcher
from playhead.replayer.matching.outcomes import Comparison
from playhead.replayer.matching.pseudonym_alignment import texts_in
from playhead.replayer.matching.pseudonym_match import PseudonymMatcher
from playhead.replayer.options import Options
from playhead.replayer.plan import Plan


class Substitute(NamedTuple):
    """What a call is served in place of its recorded answer."""

    node: Node
    error: BaseException | None = None
    """The very object to raise."""
    values: Sequence[Any] | None = None
    """The very objects to give: the result, or a generator's items."""
    delay: float = 0.0
    is_recorded: bool = False
    """It is the recorded answer after all, only late."""


class Choice(NamedTuple):
    recorded: Node | None
    """The call's counterpart. Only a call that runs can do without one."""
    source: Source
    call: CapturedCall
    substitute: Substitute | None = None


class Chooser:
    def __init__(
        self, recording: Recording, options: Options, matcher: Matcher, comparison: Comparison
    ) -> None:
        self._options, self._matcher, self._comparison = options, matcher, comparison
        self._explain = comparison.explain
        self._placer = PseudonymMatcher(comparison.bindings, matcher, comparison.ignoring)
        self.plan = Plan(recording, options)
        self._live = [Selector.parse(text) for text in options.live]
        self.live_ids = {
            node.id
            for selector in self._live
            if selector.kind != "process" or recording.format > 1
            for node in selector.require(recording.nodes, options.spell("live"))
        }
        starters = set(map(starter_of, recording.linked))
        self.with_linked_runs = {node.id: node for node in recording.nodes if node.id in starters}
        """The nodes that started a child process which recorded calls of its own."""
        self.restarted = {
            id
            for id, node in self.with_linked_runs.items()
            if semconv.PROCESS_PYTHON in node.attributes
        }
        """The child programs that are started again, since stubbing them would skip that code."""

    def executes(self, recorded: Node) -> bool:
        is_started = recorded.id in self.live_ids or recorded.id in self.restarted
        runs = recorded.kind in EXECUTING_KINDS or is_started
        return runs and recorded.id not in self.plan.overridden

    def choose(self, parent: Choice | None, call: CapturedCall, lane: str) -> Choice | Finding:
        """`parent` is what was chosen for the node that the call is made in."""
        bindings, above = self._comparison.bindings, parent.recorded if parent else None
        if not bindings.recorded:
            return self._choose(parent, call, lane)
        call, proposal = self._placer.place(above, call, lane)
        choice = self._choose(parent, call, lane)
        if isinstance(choice, Choice) and choice.recorded is not None:
            bindings.bind(proposal, choice.recorded, "input")
        return choice

    def _choose(self, parent: Choice | None, call: CapturedCall, lane: str) -> Choice | Finding:
        # A live `@llm` function is live only if its request is.
        # Where variation is measured, so is any other live node: a stub would hide it.
        is_its_request = call.kind == "http" and (
            semconv.DIALECT in call.attributes or self._options.varying
        )
        inherits = is_its_request and parent is not None and parent.source == "live"
        always_live = inherits or any(
            each.ordinal is None and each.covers(call.kind, call.name) for each in self._live
        )
        above = parent.recorded if parent else None
        if parent is not None and above is None:
            if self.plan.override_for(None, call.kind, call.name):
                return Choice(None, "override", call)
            if call.kind in EXECUTING_KINDS and not always_live:
                return Choice(None, "recorded", call)
            if always_live or self.plan.falls_back(None, call.kind, call.name):
                return Choice(None, "live", call)
            line = f"The {parent.call.kind} call around it was not recorded, so it has no answer."
            return self._explain.new_call(call, callers.call_site(), [line])

        if (match := self._matcher.equal(above, call, lane)) is not None:
            node = match.node
            if match.uncompared:
                changed = self._matcher.changed_fields
                for name in ignored_fields.newly_read(node.input_data, call.data, changed):
                    unknown = f"{node.selector}: {name}, which the recording does not hold"
                    self._comparison.unchecked[unknown] = None
                data = self._matcher.as_compared(node, call, self._matcher.renamed)
                call = replace(call, data=data, fingerprint=fingerprint(data))
            if match.masked:
                unknown = f"{node.selector}: a credential or an upload in its input"
                self._comparison.unchecked[unknown] = None
                if UNFINISHED_UPLOAD not in texts_in(node.input_data):
                    self._comparison.never_compared.add(unknown)
                call = replace(call, data=node.input_data, fingerprint=fingerprint(node.input_data))
            if self._matcher.spare.pop(node.id, None) and self._options.faults:
                self._comparison.changes.append(f"{node.selector} was called again.")
            if node.id in self.plan.overridden:
                return Choice(node, "override", call)
            return Choice(
                node, "live" if inherits or node.id in self.live_ids else "recorded", call
            )

        expected, site = self._matcher.next(above, call, lane), callers.call_site()
        if expected is None:
            choice = (
                None if parent is None else self._beyond_the_recording(above, call, always_live)
            )
        else:
            choice = self._in_place_of(expected, call, site, inherits)
        return choice or self._explain.unmatched(above, call, lane, site)

    def _beyond_the_recording(
        self, above: Node | None, call: CapturedCall, live: bool
    ) -> Choice | None:
        options, name = self._options, series(call.kind, call.name)
        source: Source
        if self.plan.override_for(None, call.kind, call.name):
            source, what = "override", "was overridden"
        elif live or self.plan.falls_back(None, call.kind, call.name):
            source, what = "live", "ran live"
        elif self._comparison.ignoring.covers(call.kind, call.name):
            return self._ignored_again(above, call)
        elif call.kind in EXECUTING_KINDS and (
            options.substitutes or options.varying or (options.fallback and not options.strict)
        ):
            source, what = "recorded", "ran"  # It needs no answer. The calls inside it do.
        else:
            return None
        self._comparison.changes.append(f"{name} {what}, and was not recorded.")
        return Choice(None, source, call)

    def _ignored_again(self, above: Node | None, call: CapturedCall) -> Choice | None:
        """How often an ignored call is made does not count either."""
        if call.kind in EXECUTING_KINDS:
            return Choice(None, "recorded", call)
        for node in reversed(self._matcher.siblings(above)):
            if (node.kind, node.name) == (call.kind, call.name):
                self._comparison.leave_out(f"{node.selector}: ignored, and served again")
                return Choice(node, "recorded", call)
        return None

    def _in_place_of(
        self, expected: Node, call: CapturedCall, site: str, live: bool
    ) -> Choice | None:
        """For a call whose input differs from that of the next recorded one."""
        executes = call.kind in EXECUTING_KINDS
        source: Source
        if expected.id in self.plan.overridden:
            source = "override"
        elif live or expected.id in self.live_ids:
            source = "live"
        elif expected.id in self._comparison.ignoring.left_out:
            return Choice(expected, "recorded", call)
        elif self.plan.falls_back(expected, call.kind, call.name):
            source = "live"
            self._matcher.spare[expected.id] = expected  # This call may be an extra one.
        elif self._options.match == "order" or (executes and not self._options.strict):
            source = "recorded" if executes else "stale"
        else:
            return None
        self._comparison.changes.append(self._explain.changed_input(expected, call, site).text())
        return Choice(expected, source, call)
