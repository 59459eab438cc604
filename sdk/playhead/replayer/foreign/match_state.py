"""What the matchers of model calls and of tool calls share in a replay of foreign spans."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from playhead.envelope.difference import Difference, first_difference, path_text
from playhead.envelope.node import Node
from playhead.envelope.selectors import Selector
from playhead.envelope.truncate import first_few
from playhead.envelope.values import Json
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.divergence import Finding
from playhead.replayer.foreign.conventions.table import convention_of
from playhead.replayer.matching.call_matcher import Choice
from playhead.replayer.matching.context import MatchContext
from playhead.replayer.matching.masks import fits_mask
from playhead_exporter.redact import Redactor

_MAX_LISTED = 6


class ForeignMatchState:
    """Applies the options to foreign spans, and tracks which were used and what they lacked."""

    def __init__(self, context: MatchContext, redactor: Redactor) -> None:
        self._context, self.redactor = context, redactor
        self.recording, self.options = context.recording, context.options
        self.plan, self.explain = context.plan, context.explain
        self.used, self.reusable = context.index.used, context.index.reusable
        self.ignored_ids, self.changes = context.ignore.ignored_ids, context.comparison.changes
        self._not_kept: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._live = [Selector.parse(text) for text in self.options.live]
        self._used_live: set[Selector] = set()
        # A call may have no span at all, so only a numbered selector has to name one.
        nodes, option = self.recording.nodes, self.options.spell("live")
        self.live_ids = {
            node.id
            for each in self._live
            for node in (each.require(nodes, option) if each.ordinal else each.pick(nodes))
        }

    def unused(self, spans: list[Node]) -> list[Node]:
        return [n for n in spans if n.id not in self.used and n.id not in self.ignored_ids]

    def override(self, span: Node | None, call: CapturedCall) -> Choice | None:
        """If the call has an override, mark `span` used and return that choice. Else None."""
        if self.plan.override_for(span, call.kind, call.name) is None:
            return None
        if span is not None:
            self.used.update(node.id for node in self.recording.subtree(span))
        return Choice(span, "override", call)

    def falls_back(self, span: Node | None, call: CapturedCall) -> bool:
        """Whether `fallback=` runs this call live. If so, a later call can still use `span`."""
        if (found := self.plan.falls_back(span, call.kind, call.name)) and span:
            self.reusable[span.id] = span
        return found

    def choose_new(self, call: CapturedCall, is_live: bool, change: str) -> Choice | None:
        """Override or run live a call that has no span left, or return None if not allowed.

        If the call runs live, the sentence `change` is added to the report's changes.
        """
        if choice := self.override(None, call):
            return choice
        if not (is_live or self.falls_back(None, call)):
            return None
        self.changes.append(change)
        return Choice(None, "live", call)

    def always_live(self, call: CapturedCall) -> bool:
        found = [x for x in self._live if not x.ordinal and x.covers(call.kind, call.name)]
        self._used_live.update(found)
        return bool(found)

    def idle_selectors(self) -> list[Selector]:
        return [each for each in self._live if not (each.ordinal or each in self._used_live)]

    def difference(self, span: Node, recorded: Json, now: Json) -> Difference | None:
        """Return where two inputs first differ. If they do not, bind the call's pseudonyms."""
        ignore, bindings = self._context.ignore, self._context.bindings
        recorded, now = (ignore.input(side, span.kind, span.name, span) for side in (recorded, now))
        if not bindings.recorded:
            return first_difference(recorded, now, fits_mask)
        now = bindings.hide_plain_values(recorded, bindings.apply(now))
        proposal = bindings.by_position(recorded, now)
        difference = first_difference(recorded, bindings.apply(now, proposal), fits_mask)
        if difference is None:
            bindings.bind(proposal, span, "input")
        return difference

    def note_not_kept(self, span: Node, parts: list[str]) -> None:
        """Report the parts of a call that could not be compared, since its span lacks them."""
        for part in parts:
            self._not_kept[part][span.selector] = None

    def unchecked(self) -> list[str]:
        return [
            *self._context.comparison.unchecked,
            *(f"{listed([*n])}: the span did not keep {x}" for x, n in self._not_kept.items()),
        ]

    # Divergences.

    def changed_input(self, span: Node, difference: Difference) -> Finding:
        path = path_text(difference.path)
        lines = self.explain.differs(difference, path or "The input")
        advice = self.explain.advise_serving(), *self._advice(span.selector, span)
        return Finding(span.selector, span.title, (*lines,), advice, path=path, unrecorded=True)

    def no_content(self, span: Node, what: str) -> Finding:
        finding = self.explain.cannot_serve(span, explain_missing(span, what))
        return replace(finding, unrecorded=True)

    def no_span(self, call: CapturedCall, line: str) -> Finding:
        finding = self.explain.new_call(call, [line], advice=False)
        return replace(finding, advice=self._advice(finding.selector, call))

    def _advice(self, selector: str, call: Node | CapturedCall) -> tuple[str, ...]:
        others = self.explain.advise_answering(selector, call.kind, call.name)
        return self.explain.advise_live(selector), *others


def one_too_many(used: list[Node]) -> str:
    return f"This call is one too many: {used[-1].title} was already used." if used else ""


def explain_missing(span: Node, what: str) -> str:
    """Say why a span does not hold `what`, such as "the prompt", and how to get it recorded."""
    if span.cut:
        return (
            f"The span's {span.cut[0]} is cut off, as a backend or an attribute limit leaves it. "
            "Raise that limit (Tempo's max_attribute_bytes, OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT), "
            "and record again."
        )
    convention = convention_of(span)
    return (
        f"The {convention.name} span does not hold {what}: content capture was off. "
        f"{convention.capture}, and record again."
    )


def listed(names: list[str]) -> str:
    return first_few(names, _MAX_LISTED)
