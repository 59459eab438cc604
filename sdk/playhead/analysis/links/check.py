"""Checks that each tool call follows from a model's reply, and each result from its tool."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from playhead.analysis.links import normalize, results
from playhead.analysis.links.equivalence import Mismatch, best
from playhead.analysis.links.exemptions import Exemptions
from playhead.analysis.links.pairing import Pairing, pair
from playhead.analysis.links.quotes import Quote, quotes
from playhead.analysis.links.tool_calls import Request, ToolUse, ended, started
from playhead.envelope.difference import printable
from playhead.envelope.recording import Recording
from playhead.envelope.truncate import shortened

FaultKind = Literal["unrequested", "arguments", "never_ran", "result"]

_SHOWN = 160
_TWINS = 256


@dataclass(frozen=True)
class BrokenLink:
    kind: FaultKind
    selector: str
    """The tool call; for `never_ran` and `result`, the model call."""
    message: str


@dataclass(frozen=True)
class Unchecked:
    selector: str
    reason: str


@dataclass(frozen=True)
class Links:
    faults: tuple[BrokenLink, ...]
    plain: tuple[str, ...]
    """The selectors of calls to tools that no model was offered or asked for."""
    checked: int
    """Links that held: a request to its call, or a result to every prompt that quotes it."""
    unchecked: tuple[Unchecked, ...]


def check_links(recording: Recording) -> Links:
    pairing = pair(recording)
    found = list(quotes(pairing.turns))
    audit = _Audit(pairing, Exemptions(recording, pairing, found))
    audit.check_calls()
    audit.check_results(found)
    audit.check_requests(found)
    order = {node.selector: place for place, node in enumerate(recording.nodes)}
    return Links(
        tuple(sorted(audit.faults, key=lambda fault: order[fault.selector])),
        tuple(node.selector for node in pairing.plain),
        audit.checked,
        tuple(sorted(audit.unchecked, key=lambda each: order[each.selector])),
    )


class _Audit:
    def __init__(self, pairing: Pairing, excuses: Exemptions) -> None:
        self.faults: list[BrokenLink] = []
        self.unchecked: list[Unchecked] = []
        self.checked = 0
        self._pairing, self._excuses = pairing, excuses
        self._uses = dict(pairing.uses)
        self._outcomes: dict[tuple[ToolUse, str], Mismatch | None] = {}
        self._held: dict[ToolUse, bool] = {}
        self._reported: set[object] = set()
        self._unquoted: defaultdict[tuple[str, str], dict[Request, None]] = defaultdict(dict)
        for request in pairing.uses:
            self._unquoted[request.signature][request] = None

    def check_calls(self) -> None:
        for request, uses in self._pairing.uses.items():
            asker = request.turn.node.selector
            for use in uses:
                if (mismatch := self._pairing.mismatches.get(use)) is None:
                    self.checked += 1
                    continue
                words = mismatch.words("the model asked for", "the tool got")
                if mismatch.doubt:
                    self._leave(use.node.selector, f"its arguments from {asker}: {words}")
                else:
                    message = f"its arguments differ from the request of {asker}: {words}"
                    self._fault("arguments", use.node.selector, message)
        for use, outer in self._pairing.inner.items():
            self._leave(use.node.selector, f"the code of {outer.node.selector} called it")
        for use, repeated in self._pairing.unasked.items():
            message = f"no earlier model reply asked for this call, with {_brief(use.arguments)}"
            if repeated is not None:
                first = self._pairing.uses[repeated][0].node.selector
                message = f"{repeated.turn.node.selector} asked for it once, and {first} did that"
            if excuse := self._excuses.for_running(use):
                self._leave(use.node.selector, f"no request for it was found, but {excuse}")
            else:
                self._fault("unrequested", use.node.selector, message)

    def check_requests(self, found: list[Quote]) -> None:
        first: dict[Request, Quote] = {}
        for quote in found:
            if quote.requests:
                first.setdefault(quote.requests[0], quote)
        last_prompt = max((started(turn.node) for turn in self._pairing.turns), default=0)
        for request in self._pairing.requests:
            asker, told = request.turn.node.selector, first.get(request)
            if request in self._uses:
                node = (use := self._uses[request][-1]).node
                if told is None and use not in self._held and ended(node) < last_prompt:
                    self._leave(node.selector, "no later prompt has its result as a tool result")
            elif excuse := self._excuses.for_not_running(request, told):
                self._leave(asker, f"no node ran its call of {request.title}, but {excuse}")
            else:
                asked = f"it asked for {request.title} with {_brief(request.arguments)}"
                self._fault("never_ran", asker, f"{asked}, and no node ran that")
                if told is not None:
                    self._invented(told, "that never ran")

    def check_results(self, found: list[Quote]) -> None:
        strays: defaultdict[str, list[ToolUse]] = defaultdict(list)
        for use in self._pairing.unasked:
            strays[use.tool].append(use)
        for quote in found:
            text = normalize.as_written(quote.told)
            if uses := [self._uses[each][-1] for each in quote.requests if each in self._uses]:
                self._check_result(quote, text, uses)
            elif not quote.requests and self._is_new((quote.label, text)):
                self._check_unasked(quote, text, strays[quote.label[1]][-_TWINS:])
        self.checked += sum(self._held.values())

    def _check_result(self, quote: Quote, text: str, uses: list[ToolUse]) -> None:
        request = next(each for each in quote.requests if each in self._uses)
        done = [use for use in uses if _had_ended(use, quote)]
        use = next((use for use in done if not self._compare(use, quote, text)), None)
        use = use or self._twin(request, quote, text)
        if use is not None:
            self._unquoted[request.signature].pop(request, None)
            self._held.setdefault(use, True)
            return
        if request is not quote.requests[0]:
            return  # The likeliest request never ran, which `check_requests` reports.
        use = uses[0]
        was_held, self._held[use] = self._held.get(use), False
        if not self._is_new((use, text)):
            return
        where = f"the result of {use.node.selector} in message {quote.place + 1}"
        mismatch = self._compare(use, quote, text)
        if mismatch is None or (use not in done and use.node.state == "returned"):
            message = f"{where} was in the prompt before the tool had returned: {_brief(text)}"
            self._fault("result", quote.turn.node.selector, message)
        elif mismatch.doubt and not was_held:
            self._leave(quote.turn.node.selector, f"{where}: {mismatch.words('', '')}")
        else:
            verb = "returned" if use.node.state == "returned" else "raised"
            certain = Mismatch(mismatch.path, mismatch.said, mismatch.actual)
            words = certain.words("the prompt has", f"the tool {verb}")
            self._fault("result", quote.turn.node.selector, f"{where} differs: {words}")

    def _twin(self, request: Request, quote: Quote, text: str) -> ToolUse | None:
        """Identical requests that waited together may have been run in either order."""
        waiting = self._unquoted[request.signature]
        if request not in waiting:
            return None
        own = self._uses[request]
        for other in islice(waiting, _TWINS):
            uses = self._uses[other]
            last_asked = max(ended(request.turn.node), ended(other.turn.node))
            together = last_asked < min(started(own[0].node), started(uses[0].node))
            use = uses[-1]
            if together and _had_ended(use, quote) and not self._compare(use, quote, text):
                self._uses[request], self._uses[other] = uses, own
                return use
        return None

    def _check_unasked(self, quote: Quote, text: str, strays: list[ToolUse]) -> None:
        if any(_had_ended(use, quote) and not self._compare(use, quote, text) for use in strays):
            return  # It is true to a call that is reported already.
        excuse = self._excuses.for_result(quote)
        if quote.label[1] and quote.label[1] not in self._pairing.known:
            excuse = excuse or "no model was offered that tool, or asked for it"
        if excuse:
            reason = f"{_result_in(quote)} answers no request, but {excuse}"
            self._leave(quote.turn.node.selector, reason)
        else:
            self._invented(quote, "that no model reply asked for")

    def _compare(self, use: ToolUse, quote: Quote, text: str) -> Mismatch | None:
        """Every later prompt repeats a result, so each wording is compared once."""
        if (use, text) not in self._outcomes:
            nodes = filter(None, [use.node, self._pairing.dispatchers.get(use)])
            outcomes = [results.difference(quote.told, node) for node in nodes]
            # A dispatcher may word a failure, but it may not change a result.
            outcome = best(outcomes) if use.node.state != "returned" else outcomes[0]
            if outcome and not outcome.doubt and use.node.kind not in ("tool", "retrieval"):
                outcome = Mismatch((), text, None, "its framework words an agent's result")
            self._outcomes[use, text] = outcome
        return self._outcomes[use, text]

    def _invented(self, quote: Quote, why: str) -> None:
        message = f"{_result_in(quote)} is for a call {why}: {_brief(quote.told)}"
        self._fault("result", quote.turn.node.selector, message)

    def _is_new(self, finding: object) -> bool:
        is_new = finding not in self._reported
        self._reported.add(finding)
        return is_new

    def _fault(self, kind: FaultKind, selector: str, message: str) -> None:
        self.faults.append(BrokenLink(kind, selector, printable(message)))

    def _leave(self, selector: str, reason: str) -> None:
        self.unchecked.append(Unchecked(selector, printable(reason)))


def _had_ended(use: ToolUse, quote: Quote) -> bool:
    return ended(use.node) < started(quote.turn.node)


def _result_in(quote: Quote) -> str:
    return f"the result of {quote.name or quote.label[0] or 'a tool'} in message {quote.place + 1}"


def _brief(value: normalize.Form) -> str:
    return shortened(normalize.as_written(value), _SHOWN)
