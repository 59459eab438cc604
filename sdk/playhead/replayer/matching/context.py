"""Builds the parts that every matcher works with."""

from __future__ import annotations

from dataclasses import dataclass

from playhead.envelope.recording import Recording
from playhead.replayer.matching.abandoned_streams import when_client_left
from playhead.replayer.matching.ignore import IgnoreRules
from playhead.replayer.matching.node_index import NodeIndex
from playhead.replayer.matching.outcomes import Comparison
from playhead.replayer.matching.pseudonym_bindings import PseudonymBindings
from playhead.replayer.messages import Explainer
from playhead.replayer.options import Options
from playhead.replayer.plan import ReplayPlan


@dataclass(frozen=True)
class MatchContext:
    """A recording and the options, with what is needed to match calls against them."""

    recording: Recording
    options: Options
    bindings: PseudonymBindings
    ignore: IgnoreRules
    index: NodeIndex
    explain: Explainer
    comparison: Comparison
    plan: ReplayPlan


def build_context(
    recording: Recording,
    options: Options,
    bindings: PseudonymBindings,
    tree: Recording | None = None,
) -> MatchContext:
    """Return the context for one replay. Raises if an option is invalid for this recording.

    `tree` holds the nodes to match against, if they are a rearranged part of `recording`.
    """
    ignore, tree = IgnoreRules(recording, options), tree or recording
    index = NodeIndex(tree, ignore)
    explain = Explainer(tree, options, index)
    left = when_client_left(recording)
    comparison = Comparison(ignore, explain, bindings, options.strict, recording.foreign, left)
    plan = ReplayPlan(tree, options)
    return MatchContext(tree, options, bindings, ignore, index, explain, comparison, plan)
