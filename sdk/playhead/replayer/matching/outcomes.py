"""Compares the outcome of a call that ran with its recorded outcome."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from playhead.envelope import values
from playhead.envelope.difference import first_difference
from playhead.envelope.digest import fingerprint
from playhead.envelope.node import GENERATOR_SHAPES, Mark, Node
from playhead.envelope.values import Json
from playhead.replayer.divergence import Finding
from playhead.replayer.matching import abandoned_streams, printed_output
from playhead.replayer.matching.ignore import IgnoreRules
from playhead.replayer.matching.masks import fits_mask
from playhead.replayer.matching.pseudonym_alignment import pseudonyms_in
from playhead.replayer.matching.pseudonym_bindings import Proposal, PseudonymBindings
from playhead.replayer.messages import Explainer


@dataclass
class Comparison:
    """Judges outcomes, and collects the differences and unchecked values for the report."""

    ignore: IgnoreRules
    explain: Explainer
    bindings: PseudonymBindings
    strict: bool
    inputs_only: bool
    """Whether to skip comparing outcomes, because foreign spans do not record them exactly."""
    client_left: Mark | None = None
    """For a request, where in the recording its client went away, if it did."""
    changes: list[str] = field(default_factory=list)
    """The differences that the options allow."""
    causes: list[str] = field(default_factory=list)
    """Sentences about live calls that ended differently, and may explain a later divergence."""
    unchecked: dict[str, None] = field(default_factory=dict)
    exempt: set[str] = field(default_factory=set)
    """The entries of `unchecked` that still allow a proven replay, such as credentials."""
    incidental: list[str] = field(default_factory=list)
    """Differences in printed output that do not count, such as times and ports."""

    def note_exempt(self, what: str) -> None:
        self.unchecked[what] = None
        self.exempt.add(what)

    def note_opaque(self, recorded: Node, data: Json, side: str) -> None:
        """Report as unchecked each object in `data` that was recorded by its type alone."""
        if recorded.shape != "exchange" and recorded.id not in self.ignore.ignored_ids:
            if side == "input":
                data = self.ignore.input(data, recorded.kind, recorded.name, recorded)
            for name in values.opaque_types(data, with_fields=False):
                self.unchecked[f"{recorded.selector}: a {name} in its {side}, by type only"] = None

    def normalize(self, node: Node, recorded: Node) -> Node:
        """Return `node` with the recorded outcome where only redacted or random parts differ."""
        if not self._is_compared(recorded):
            return node
        node = self._under_recorded_pseudonyms(node, recorded)
        if node.shape == "process":
            node = self._with_recorded_streams(node, recorded)
        if self.client_left is not None:
            cut = abandoned_streams.as_far_as_recorded(node, recorded, self.client_left)
            if len(node.chunk_marks) != len(recorded.chunk_marks) and cut is not node:
                self.note_exempt(f"{recorded.selector}: how far it got after the client had left")
            node = cut
        before, now = self._outcomes(recorded, node)
        self.note_opaque(recorded, now.get("output"), "output")
        old, new = fingerprint(before), fingerprint(now)
        if old.hash == new.hash or not (old.masked or new.masked):
            return node
        if first_difference(before, now, fits_mask) is not None:
            return node
        self.note_exempt(f"{recorded.selector}: a credential in its output")
        return replace(node, output_data=recorded.output_data, error_data=recorded.error_data)

    def _with_recorded_streams(self, node: Node, recorded: Node) -> Node:
        """Give a child program its recorded streams, if its status, stdin and stdout are equal."""
        old, new = recorded.output_data, node.output_data
        if old is None or new is None or old["status"] != new["status"]:
            return node
        if isinstance(old["stdout"], str) and isinstance(new["stdout"], str):
            verdict = printed_output.compare(old["stdout"], new["stdout"], lambda _: False)
            if verdict.difference is None and old.get("stdin") == new.get("stdin"):
                self.incidental += filter(None, [verdict.incidental])
                return replace(node, output_data=old, stream=recorded.stream)
        return node

    def _under_recorded_pseudonyms(self, node: Node, recorded: Node) -> Node:
        bindings = self.bindings
        if not bindings.recorded:
            return node
        node = self._hide_plain_values(node, recorded)
        proposal = bindings.by_position(
            self._unsorted_outcome(recorded, recorded), self._unsorted_outcome(node, recorded)
        )
        node = self._with_proposal(node, proposal)
        # Redaction puts a split value in its first chunk. A program may drop the emptied ones.
        items = _pieces(recorded)
        was_split = items != recorded.output_data and any(pseudonyms_in(items))
        if was_split and first_difference(items, _pieces(node)) is None:
            node = replace(node, output_data=recorded.output_data)
        # In an outcome that has changed, the same place need not mean the same thing.
        if proposal and first_difference(*self._outcomes(recorded, node), fits_mask) is None:
            bindings.bind(proposal, recorded, "output")
        return node

    def _hide_plain_values(self, node: Node, recorded: Node) -> Node:
        hide = self.bindings.hide_plain_values
        # One note may be from before a value was learnt, and the next from after.
        remarks = map(hide, recorded.remarks, node.remarks)
        return replace(
            node,
            output_data=hide(recorded.output_data, node.output_data),
            error_data=hide(recorded.error_data, node.error_data),
            stream=hide(recorded.stream, node.stream),
            remarks=(*remarks, *node.remarks[len(recorded.remarks) :]),
        )

    def _unsorted_outcome(self, node: Node, recorded: Node) -> Json:
        """Return an outcome for pairing pseudonyms by position: notes unsorted, no "" chunks."""
        outcome = self.ignore.outcome(node, recorded)
        if node.shape in GENERATOR_SHAPES:
            outcome["output"] = [item for item in outcome.get("output") or () if item != ""]
        return [{**outcome, "notes": None}, [remark[1:3] for remark in node.remarks]]

    def _with_proposal(self, node: Node, proposal: Proposal) -> Node:
        names = "output_data", "error_data", "stream", "remarks", "attributes"
        parts = self.bindings.apply([getattr(node, name) for name in names], proposal)
        return replace(node, **dict(zip(names, parts, strict=True)))

    def judge(self, node: Node, recorded: Node) -> Finding | None:
        """Return a finding if the node ended differently, and the options do not allow that."""
        if not self._is_compared(recorded):
            return None
        difference = first_difference(*self._outcomes(recorded, node), fits_mask)
        if difference is None:
            return None
        finding = self.explain.changed_outcome(recorded, node, difference)
        if node.source == "live":
            error = node.error_text[:200]
            how = f"raised {error}" if error else "returned a different value"
            self.causes.append(f"{recorded.selector} ran live and {how}.")
        elif self.strict:
            return finding
        self.changes.append(finding.text())
        return None

    def _is_compared(self, recorded: Node) -> bool:
        is_unfinished = recorded.late or recorded.state == "open"
        return not (self.inputs_only or is_unfinished or recorded.id in self.ignore.ignored_ids)

    def _outcomes(self, recorded: Node, node: Node) -> tuple[Json, Json]:
        return self.ignore.outcome(recorded, recorded), self.ignore.outcome(node, recorded)


def _pieces(node: Node) -> list[Json]:
    items = node.output_data if node.shape in GENERATOR_SHAPES else None
    return [item for item in items or () if item != ""]
