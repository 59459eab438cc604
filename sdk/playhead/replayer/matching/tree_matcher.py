"""The rules for Playhead's own recordings: whether a call is served, runs, or diverges."""

from __future__ import annotations

import playhead_semconv as semconv
from playhead.envelope.node import EXECUTING_KINDS, UNFINISHED_UPLOAD, Node, Source
from playhead.envelope.selectors import selector_prefix
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.divergence import Finding
from playhead.replayer.matching import queries, uncompared_fields
from playhead.replayer.matching.call_matcher import Choice, IncomingCall, with_input
from playhead.replayer.matching.context import MatchContext
from playhead.replayer.matching.node_index import Match
from playhead.replayer.matching.pseudonym_alignment import texts_in
from playhead.replayer.matching.pseudonym_match import PseudonymMatcher


class TreeMatcher:
    """The `CallMatcher` that looks for a call among the children of its parent's recorded node.

    It takes the first of these that applies:

    1. An unused child has the same kind, name and input. It is the call's counterpart.
    2. An unused child has the same kind and name, so the input changed: `_choose_changed`.
    3. No such child is left, so the call is new: `_choose_new`.

    The last two are divergences, unless an option says how to answer the call.
    """

    def __init__(self, context: MatchContext) -> None:
        self._context, self._index, self._plan = context, context.index, context.plan
        self._pseudonyms = PseudonymMatcher(context.bindings, context.index, context.ignore)
        self.changes, self.unchecked = context.comparison.changes, context.comparison.unchecked

    def choose(self, incoming: IncomingCall) -> Choice | Finding:
        call, parent, lane = incoming.captured, incoming.parent, incoming.lane
        if not self._context.bindings.recorded:
            return self._choose(parent, call, lane)
        call, proposal = self._pseudonyms.propose(parent.recorded if parent else None, call, lane)
        choice = self._choose(parent, call, lane)
        if isinstance(choice, Choice) and choice.recorded is not None:
            self._context.bindings.bind(proposal, choice.recorded, "input")
        return choice

    def unused(self) -> list[Node]:
        nodes, used = self._context.recording.nodes, self._index.used | self._index.used_earlier
        ran = {node.id for node in nodes if node.id in used and self._plan.executes(node)}
        used |= self._context.ignore.ignored_ids
        return [node for node in nodes if node.parent_id in ran and node.id not in used]

    def _choose(self, parent: Choice | None, call: CapturedCall, lane: str) -> Choice | Finding:
        options, plan = self._context.options, self._plan
        # A live `@llm` function is live only if its request is. When variation is measured, the
        # same holds for any other live node, since a stub would hide the variation.
        is_request = call.kind == "http" and (semconv.DIALECT in call.attributes or options.varying)
        inherits_live = is_request and parent is not None and parent.source == "live"
        above = parent.recorded if parent else None
        if parent is not None and above is None:
            return self._choose_inside_new(parent, call, inherits_live)
        if (match := self._index.find_equal(above, call, lane)) is not None:
            node, call = match.node, self._with_recorded_input(match, call)
            if self._index.reusable.pop(node.id, None) and options.faults:
                self.changes.append(f"{node.selector} was called again.")
            if node.id in plan.overridden:
                return Choice(node, "override", call)
            is_live = inherits_live or node.id in plan.live_ids
            return Choice(node, "live" if is_live else "recorded", call)
        if (expected := self._index.find_next(above, call, lane)) is not None:
            choice = self._choose_changed(expected, call, inherits_live)
        else:
            choice = None if above is None else self._choose_new(above, call, inherits_live)
        return choice or self._context.explain.unmatched(above, call, lane)

    def _with_recorded_input(self, match: Match, call: CapturedCall) -> CapturedCall:
        """Return the call, with the recorded value in each part of its input that is not compared.

        This keeps the digests equal. Masked values, and fields that the recording lacks, are noted
        in `unchecked`.
        """
        node, index = match.node, self._index
        if match.uncompared:
            for name in uncompared_fields.newly_read(
                node.input_data, call.data, index.changed_fields
            ):
                self.unchecked[f"{node.selector}: {name}, which the recording does not hold"] = None
            call = with_input(call, index.comparable_input(node, call, index.generated_ids))
        if match.masked:
            unknown = f"{node.selector}: a credential or an upload in its input"
            self.unchecked[unknown] = None
            if UNFINISHED_UPLOAD not in texts_in(node.input_data):
                self._context.comparison.exempt.add(unknown)
            call = with_input(call, node.input_data)
        return call

    def _choose_changed(self, expected: Node, call: CapturedCall, is_live: bool) -> Choice | None:
        """Choose for a call whose input differs from that of `expected`, the next recorded one."""
        options, executes = self._context.options, call.kind in EXECUTING_KINDS
        source: Source
        if expected.id in self._plan.overridden:
            source = "override"
        elif is_live or expected.id in self._plan.live_ids:
            source = "live"
        elif expected.id in self._context.ignore.ignored_ids:
            return Choice(expected, "recorded", call)
        elif self._plan.falls_back(expected, call.kind, call.name):
            source = "live"
            self._index.reusable[expected.id] = expected  # This call may be an extra one.
        elif options.match == "order" or (executes and not options.strict):
            source = "recorded" if executes else "stale"
        elif options.varying and queries.is_same_write(expected, call):
            source = "stale"  # A service stores each answer of its model, however that varies.
        else:
            return None
        self.changes.append(self._context.explain.changed_input(expected, call).text())
        return Choice(expected, source, call)

    def _choose_new(self, above: Node, call: CapturedCall, is_live: bool) -> Choice | None:
        """Choose for a call that has no unused recorded node of its kind and name."""
        options, plan, kind, name = self._context.options, self._plan, call.kind, call.name
        source: Source
        if plan.override_for(None, kind, name):
            source, what = "override", "was overridden"
        elif is_live or plan.always_live(kind, name) or plan.falls_back(None, kind, name):
            source, what = "live", "ran live"
        elif self._context.ignore.covers(kind, name):
            return self._choose_ignored(above, call)
        elif kind in EXECUTING_KINDS and (
            options.substitutes or options.varying or (options.fallback and not options.strict)
        ):
            source, what = "recorded", "ran"  # It needs no answer. The calls inside it do.
        elif queries.controls_transaction(call) and not options.strict:
            self.changes.append(f"db:{name} was taken to succeed, and was not recorded.")
            return queries.succeeding(call)
        else:
            return None
        self.changes.append(f"{selector_prefix(kind, name)} {what}, and was not recorded.")
        return Choice(None, source, call)

    def _choose_ignored(self, above: Node, call: CapturedCall) -> Choice | None:
        """Answer an extra call that `ignore=` covers, by reusing its last recorded answer."""
        if call.kind in EXECUTING_KINDS:
            return Choice(None, "recorded", call)
        for node in reversed(self._index.children(above)):
            if (node.kind, node.name) == (call.kind, call.name):
                self._context.comparison.note_exempt(f"{node.selector}: ignored, and served again")
                return Choice(node, "recorded", call)
        return None

    def _choose_inside_new(
        self, parent: Choice, call: CapturedCall, is_live: bool
    ) -> Choice | Finding:
        """Choose for a call that is made inside a node which was not recorded."""
        plan, kind, name = self._plan, call.kind, call.name
        if plan.override_for(None, kind, name):
            return Choice(None, "override", call)
        is_live = is_live or plan.always_live(kind, name)
        if kind in EXECUTING_KINDS and not is_live:
            return Choice(None, "recorded", call)
        if is_live or plan.falls_back(None, kind, name):
            return Choice(None, "live", call)
        line = f"The {parent.call.kind} call around it was not recorded, so it has no answer."
        return self._context.explain.new_call(call, [line])
