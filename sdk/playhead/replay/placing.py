"""Finds the recorded call in whose place a call with unbound personal data stands."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from playhead.envelope.digest import fingerprint
from playhead.envelope.node import Node
from playhead.record.intake import Intake
from playhead.replay.binding import Bindings, Table
from playhead.replay.ignoring import Ignoring
from playhead.replay.matching import Matcher


@dataclass(frozen=True)
class Placer:
    bindings: Bindings
    matcher: Matcher
    ignoring: Ignoring

    def place(self, parent: Node | None, call: Intake, lane: str) -> tuple[Intake, Table]:
        """The call under recorded pseudonyms, and what has to be bound for that.

        Where nothing fits, it is set against the next recorded call, so that the divergence shows
        what has really changed.
        """
        self.bindings.note_held([call.name, call.data])
        call = self._renamed(call, {})
        if not (unbound := self.bindings.unbound_in([call.name, call.data])):
            return call, {}
        by_key = self.bindings.by_key(sorted(unbound))
        if by_key and self.matcher.equal(parent, trial := self._renamed(call, by_key), lane):
            return trial, by_key
        nearest: tuple[Intake, Table] | None = None
        for proposal in self._proposals(parent, call, lane):
            if self.matcher.equal(parent, trial := self._renamed(call, proposal), lane):
                return trial, proposal
            nearest = nearest or (trial, proposal)
        return nearest or (call, {})

    def _proposals(self, parent: Node | None, call: Intake, lane: str) -> Iterator[Table]:
        tried = set()
        for node in self.matcher.alike(parent, call, lane):
            recorded, now = (
                [each_name, self.ignoring.input(data, call.kind, node.name, node)]
                for each_name, data in ((node.name, node.input_data), (call.name, call.data))
            )
            proposal = self.bindings.by_place(recorded, now)
            if (pairs := frozenset(proposal.items())) not in tried:
                tried.add(pairs)
                yield proposal

    def _renamed(self, call: Intake, proposal: Table) -> Intake:
        before = call.name, call.data, call.attributes
        if (after := self.bindings.applied(before, proposal)) is before:
            return call
        name, data, attributes = after
        return replace(
            call, name=name, data=data, fingerprint=fingerprint(data), attributes=attributes
        )
