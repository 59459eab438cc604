"""Works out which recorded pseudonym belongs to each piece of personal data in a new call."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from playhead.envelope.node import Node
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.matching.call_matcher import with_input
from playhead.replayer.matching.ignore import IgnoreRules
from playhead.replayer.matching.node_index import NodeIndex
from playhead.replayer.matching.pseudonym_bindings import Proposal, PseudonymBindings


@dataclass(frozen=True)
class PseudonymMatcher:
    bindings: PseudonymBindings
    index: NodeIndex
    ignore: IgnoreRules

    def propose(
        self, parent: Node | None, call: CapturedCall, lane: str
    ) -> tuple[CapturedCall, Proposal]:
        """Return the call with recorded pseudonyms, and the bindings that this needs.

        If no binding makes it match, those for the next recorded call are used, so that the
        divergence shows what has really changed.
        """
        self.bindings.note_exposed([call.name, call.data])
        call = self._with_proposal(call, {})
        unbound = self.bindings.unbound_in([call.name, call.data])
        if not (unbound or (self.bindings.may_be_plain and not self._matches(parent, call, lane))):
            return call, {}
        by_key = self.bindings.by_key(sorted(unbound))
        if by_key and self._matches(parent, trial := self._with_proposal(call, by_key), lane):
            return trial, by_key
        nearest: tuple[CapturedCall, Proposal] | None = None
        for trial, proposal in self._trials(parent, call, lane):
            if self._matches(parent, trial, lane):
                return trial, proposal
            nearest = nearest or (trial, proposal)
        return nearest or (call, {})

    def _matches(self, parent: Node | None, call: CapturedCall, lane: str) -> bool:
        return self.index.find_equal(parent, call, lane) is not None

    def _trials(
        self, parent: Node | None, call: CapturedCall, lane: str
    ) -> Iterator[tuple[CapturedCall, Proposal]]:
        tried = set()
        for node in self.index.find_similar(parent, call, lane):
            trial, data = call, self.bindings.hide_plain_values(node.input_data, call.data)
            if data is not call.data:
                trial = with_input(call, data)
            recorded, now = (
                [each_name, self.ignore.input(each, call.kind, node.name, node)]
                for each_name, each in ((node.name, node.input_data), (call.name, data))
            )
            proposal = self.bindings.by_position(recorded, now)
            if (key := (trial.fingerprint.hash, frozenset(proposal.items()))) not in tried:
                tried.add(key)
                yield self._with_proposal(trial, proposal), proposal

    def _with_proposal(self, call: CapturedCall, proposal: Proposal) -> CapturedCall:
        before = call.name, call.data, call.attributes
        if (after := self.bindings.apply(before, proposal)) is before:
            return call
        name, data, attributes = after
        return replace(with_input(call, data), name=name, attributes=attributes)
