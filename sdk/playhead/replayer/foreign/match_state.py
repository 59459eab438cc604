"""What a replay of other people's spans has used and found, whichever kind of call it was."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from playhead.envelope.difference import Difference, first_difference, path_text
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector
from playhead.envelope.truncate import first_few
from playhead.envelope.values import Json
from playhead.recorder.capture.input import CapturedCall
from playhead.recorder.redaction import Redaction, RunRedactor
from playhead.replayer.divergence import Finding
from playhead.replayer.foreign.conventions.table import convention_of
from playhead.replayer.matching.ignore import Ignoring
from playhead.replayer.matching.matcher import Matcher, fits_mask
from playhead.replayer.matching.policy import Choice
from playhead.replayer.matching.pseudonym_bindings import Bindings
from playhead.replayer.messages import Explainer
from playhead.replayer.options import Options
from playhead.replayer.plan import Plan
from playhead_exporter.redact import Redactor

_MAX_LISTED = 6


class ForeignMatchState:
    """Spans are matched wherever they are in the tree, since a program's nodes differ from them."""

    def __init__(
        self,
        recording: Recording,
        options: Options,
        redactor: Redactor | None = None,
        bindings: Bindings | None = None,
    ) -> None:
        self.recording, self.options, self._bindings = recording, options, bindings
        self.redactor = redactor or RunRedactor(Redaction(), lambda cause: None)
        self.ignoring = Ignoring(recording, options)
        self.matcher = Matcher(recording, self.ignoring)
        self.explain = Explainer(recording, options, self.matcher)
        self.used = self.matcher.used
        self.changes: list[str] = []
        self._unkept: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._live = [Selector.parse(text) for text in options.live]
        # A call may have no span at all, so only a selector that counts has to name one.
        self.live_ids = {
            node.id
            for each in self._live
            for node in (
                each.require(recording.nodes, options.spell("live"))
                if each.ordinal
                else each.pick(recording.nodes)
            )
        }
        self._called_live: set[Selector] = set()
        self.plan = Plan(recording, options)

    def spare(self, spans: list[Node]) -> list[Node]:
        return [span for span in spans if span.id in self.matcher.spare]

    def overridden(self, span: Node | None, call: CapturedCall) -> Choice | None:
        if self.plan.override_for(span, call.kind, call.name) is None:
            return None
        if span is not None:
            self.used.update(node.id for node in self.recording.subtree(span))
        return Choice(span, "override", call)

    def falls_back(self, span: Node | None, call: CapturedCall) -> bool:
        """For a call that matches nothing. `span` is the next, which a later call may yet match."""
        if found := self.plan.falls_back(span, call.kind, call.name):
            self.matcher.spare.update({span.id: span} if span else {})
        return found

    def beyond_the_spans(self, call: CapturedCall, live: bool, change: str) -> Choice | None:
        """For a call with no span left, if an option answers it. `change` reports a live one."""
        if choice := self.overridden(None, call):
            return choice
        if not (live or self.falls_back(None, call)):
            return None
        self.changes.append(change)
        return Choice(None, "live", call)

    def always_live(self, kind: str, name: str) -> bool:
        found = [each for each in self._live if not each.ordinal and each.covers(kind, name)]
        self._called_live.update(found)
        return bool(found)

    def idle_selectors(self) -> list[Selector]:
        return [each for each in self._live if not (each.ordinal or each in self._called_live)]

    def difference(self, span: Node, recorded: Json, now: Json) -> Difference | None:
        """Where there is none, personal data in the call is bound to the span's pseudonyms."""
        recorded, now = (
            self.ignoring.input(side, span.kind, span.name, span) for side in (recorded, now)
        )
        if (bindings := self._bindings) is None or not bindings.recorded:
            return first_difference(recorded, now, fits_mask)
        now = bindings.covered(recorded, bindings.applied(now))
        proposal = bindings.by_place(recorded, now)
        difference = first_difference(recorded, bindings.applied(now, proposal), fits_mask)
        if difference is None:
            bindings.bind(proposal, span, "input")
        return difference

    def not_kept(self, span: Node, what: list[str]) -> None:
        for each in what:
            self._unkept[each][span.selector] = None

    def unchecked(self) -> Iterator[str]:
        for what, selectors in self._unkept.items():
            yield f"{listed(list(selectors))}: the span did not keep {what}"

    def changed(self, span: Node, difference: Difference, site: str) -> Finding:
        path = path_text(difference.path)
        advice = (
            f"To keep serving the recorded answers, pass {self.options.spell('match', 'order')}.",
            f"To make this call for real, pass {self.options.spell('live', span.selector)}.",
            *self.explain.ways_past(span.selector, span.kind, span.name),
        )
        lines = self.explain.differs(difference, path or "The input")
        return Finding(span.selector, span.title, (*lines,), advice, site, path, unrecorded=True)

    def without_content(self, span: Node, what: str, site: str) -> Finding:
        return replace(self.explain.cannot_serve(span, site, lack(span, what)), unrecorded=True)

    def without_span(self, call: CapturedCall, site: str, line: str) -> Finding:
        finding = self.explain.new_call(call, site, [line], advice=False)
        advice = f"To make this call for real, pass {self.options.spell('live', finding.selector)}."
        return replace(
            finding,
            advice=(advice, *self.explain.ways_past(finding.selector, call.kind, call.name)),
        )


def one_too_many(used: list[Node]) -> str:
    return f"This call is one too many: {used[-1].title} was already used." if used else ""


def lack(span: Node, what: str) -> str:
    """Why a span cannot be used, and what to do about it."""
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
