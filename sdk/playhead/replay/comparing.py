"""Sets how a node ended against how it ended in the recording, and keeps what was found."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from playhead.envelope import values
from playhead.envelope.difference import first_difference
from playhead.envelope.digest import fingerprint
from playhead.envelope.node import Node
from playhead.envelope.values import Json
from playhead.replay.divergence import Finding
from playhead.replay.explaining import Explainer
from playhead.replay.ignoring import Ignoring
from playhead.replay.matching import fits_mask


@dataclass
class Comparison:
    ignoring: Ignoring
    explain: Explainer
    strict: bool
    changes: list[str] = field(default_factory=list)
    """The differences that the options allow."""
    causes: list[str] = field(default_factory=list)
    """What may explain a later divergence."""
    unchecked: dict[str, None] = field(default_factory=dict)

    def note_opaque(self, recorded: Node, data: Json, side: str) -> None:
        if recorded.shape != "exchange":
            for name in values.opaque_types(data):
                self.unchecked[f"{recorded.selector}: a {name} in its {side}, by type only"] = None

    def unmasked(self, node: Node, recorded: Node) -> Node:
        """The node, with the recorded outcome if the two differ only in a hidden credential."""
        if not self._counts(recorded):
            return node
        self.note_opaque(recorded, node.output_data, "output")
        before, now = self._outcomes(recorded, node)
        old, new = fingerprint(before), fingerprint(now)
        if old.hash == new.hash or not (old.masked or new.masked):
            return node
        if first_difference(before, now, fits_mask) is not None:
            return node
        self.unchecked[f"{recorded.selector}: a credential in its output"] = None
        return replace(node, output_data=recorded.output_data, error_data=recorded.error_data)

    def judge(self, node: Node, recorded: Node) -> Finding | None:
        """The divergence, if the node ended in another way and the options do not allow that."""
        if not self._counts(recorded):
            return None
        difference = first_difference(*self._outcomes(recorded, node), fits_mask)
        if difference is None:
            return None
        finding = self.explain.changed_outcome(recorded, node, difference)
        if node.source == "live":
            how = (
                f"raised {node.error_text[:200]}"
                if node.error_text
                else "returned a different value"
            )
            self.causes.append(f"{recorded.selector} ran live and {how}.")
        elif self.strict:
            return finding
        self.changes.append(finding.text())
        return None

    def _counts(self, recorded: Node) -> bool:
        return not (
            recorded.late or recorded.state == "open" or recorded.id in self.ignoring.left_out
        )

    def _outcomes(self, recorded: Node, node: Node) -> tuple[Json, Json]:
        return self.ignoring.outcome(recorded, recorded), self.ignoring.outcome(node, recorded)
