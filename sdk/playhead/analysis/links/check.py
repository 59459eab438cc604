"""Checks that a model asked for each tool call, and that prompts quote each result faithfully."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

from playhead.analysis.links import normalize, results
from playhead.analysis.links.equivalence import Mismatch, best
from playhead.analysis.links.exemptions import Exemptions
from playhead.analysis.links.pairs import CallPairs, pair_calls
from playhead.analysis.links.quotes import Quote, quotes
from playhead.analysis.links.tool_calls import ToolRequest, ToolUse, ended, started
from playhead.envelope.difference import printable
from playhead.envelope.recording import Recording
from playhead.envelope.truncate import shortened

FaultKind = Literal["unrequested", "arguments", "never_ran", "result"]

_MAX_VALUE_LENGTH = 160
_MAX_CANDIDATES = 256


@dataclass(frozen=True)
class BrokenLink:
    kind: FaultKind
    selector: str
    """The tool call's selector or, for the kinds `never_ran` and `result`, the model call's."""
    message: str


@dataclass(frozen=True)
class Unchecked:
    """A causal link that can be neither confirmed nor refuted, and the reason."""

    selector: str
    reason: str


@dataclass(frozen=True)
class Links:
    """The result of checking one run's causal links. `verify --json` prints these fields."""

    checked: int
    """How many links were confirmed: request to tool call, or tool result to later prompts."""
    faults: tuple[BrokenLink, ...]
    unchecked: tuple[Unchecked, ...]
    plain: tuple[str, ...]
    """The selectors of calls to tools that no model was offered or asked for."""


def check_links(recording: Recording) -> Links:
    pairs = pair_calls(recording)
    found = list(quotes(pairs.turns))
    checker = _LinkChecker(pairs, Exemptions(recording, pairs, found))
    checker.check_calls()
    checker.check_results(found)
    checker.check_requests(found)
    order = {node.selector: place for place, node in enumerate(recording.nodes)}
    return Links(
        checker.checked,
        tuple(sorted(checker.faults, key=lambda fault: order[fault.selector])),
        tuple(sorted(checker.unchecked, key=lambda each: order[each.selector])),
        tuple(node.selector for node in pairs.plain),
    )


class _LinkChecker:
    """Classifies each causal link of one run as confirmed, broken or unchecked."""

    def __init__(self, pairs: CallPairs, exemptions: Exemptions) -> None:
        self.faults: list[BrokenLink] = []
        self.unchecked: list[Unchecked] = []
        self.checked = 0
        self._pairs, self._exemptions = pairs, exemptions
        self._uses = dict(pairs.uses)
        self._outcomes: dict[tuple[ToolUse, str], Mismatch | None] = {}
        self._held: dict[ToolUse, bool] = {}
        self._reported: set[object] = set()
        self._unquoted: defaultdict[tuple[str, str], dict[ToolRequest, None]] = defaultdict(dict)
        for request in pairs.uses:
            self._unquoted[request.signature][request] = None

    def check_calls(self) -> None:
        for request, uses in self._pairs.uses.items():
            asker = request.turn.node.selector
            for use in uses:
                if (mismatch := self._pairs.mismatches.get(use)) is None:
                    self.checked += 1
                    continue
                words = mismatch.describe("the model asked for", "the tool got")
                if mismatch.doubt:
                    self._skip(use.node.selector, f"its arguments from {asker}: {words}")
                else:
                    message = f"its arguments differ from the request of {asker}: {words}"
                    self._add_fault("arguments", use.node.selector, message)
        for use, outer in self._pairs.inner.items():
            self._skip(use.node.selector, f"the code of {outer.node.selector} called it")
        for use, repeated in self._pairs.unrequested.items():
            message = f"no earlier model reply asked for this call, with {_brief(use.arguments)}"
            if repeated is not None:
                first = self._pairs.uses[repeated][0].node.selector
                message = f"{repeated.turn.node.selector} asked for it once, and {first} did that"
            if why := self._exemptions.for_running(use):
                self._skip(use.node.selector, f"no request for it was found, but {why}")
            else:
                self._add_fault("unrequested", use.node.selector, message)

    def check_requests(self, found: list[Quote]) -> None:
        first: dict[ToolRequest, Quote] = {}
        for quote in found:
            if quote.requests:
                first.setdefault(quote.requests[0], quote)
        last_prompt = max((started(turn.node) for turn in self._pairs.turns), default=0)
        for request in self._pairs.requests:
            asker, result = request.turn.node.selector, first.get(request)
            if request in self._uses:
                node = (use := self._uses[request][-1]).node
                if result is None and use not in self._held and ended(node) < last_prompt:
                    self._skip(node.selector, "no later prompt has its result as a tool result")
            elif why := self._exemptions.for_not_running(request, result):
                self._skip(asker, f"no node ran its call of {request.title}, but {why}")
            else:
                asked = f"it asked for {request.title} with {_brief(request.arguments)}"
                self._add_fault("never_ran", asker, f"{asked}, and no node ran that")
                if result is not None:
                    self._add_invented(result, "that never ran")

    def check_results(self, found: list[Quote]) -> None:
        unrequested: defaultdict[str, list[ToolUse]] = defaultdict(list)
        for use in self._pairs.unrequested:
            unrequested[use.tool].append(use)
        for quote in found:
            text = normalize.to_text(quote.content)
            if uses := [self._uses[each][-1] for each in quote.requests if each in self._uses]:
                self._check_result(quote, text, uses)
            elif not quote.requests and self._is_new((quote.label, text)):
                self._check_unrequested(quote, text, unrequested[quote.label[1]][-_MAX_CANDIDATES:])
        self.checked += sum(self._held.values())

    def _check_result(self, quote: Quote, text: str, uses: list[ToolUse]) -> None:
        request = next(each for each in quote.requests if each in self._uses)
        use = next((use for use in uses if self._fits(use, quote, text)), None)
        use = use or self._swap_identical(request, quote, text)
        if use is not None:
            self._unquoted[request.signature].pop(request, None)
            self._held.setdefault(use, True)
            return
        if request is not quote.requests[0]:
            return  # The likeliest request never ran; `check_requests` reports that.
        use = uses[0]
        was_held, self._held[use] = self._held.get(use), False
        if not self._is_new((use, text)):
            return
        where = f"the result of {use.node.selector} in message {quote.place + 1}"
        mismatch = self._compare(use, quote, text)
        if mismatch is None or (not _had_ended(use, quote) and use.node.state == "returned"):
            message = f"{where} was in the prompt before the tool had returned: {_brief(text)}"
            self._add_fault("result", quote.turn.node.selector, message)
        elif mismatch.doubt and not was_held:
            self._skip(quote.turn.node.selector, f"{where}: {mismatch.describe('', '')}")
        else:
            verb = "returned" if use.node.state == "returned" else "raised"
            certain = replace(mismatch, doubt="")
            words = certain.describe("the prompt has", f"the tool {verb}")
            self._add_fault("result", quote.turn.node.selector, f"{where} differs: {words}")

    def _swap_identical(self, request: ToolRequest, quote: Quote, text: str) -> ToolUse | None:
        """Return the tool call of an identical request if its result matches `quote`, else None.

        The two requests then swap calls: if both were pending, they may have run in either order.
        """
        waiting = self._unquoted[request.signature]
        if request not in waiting:
            return None
        own = self._uses[request]
        for other in islice(waiting, _MAX_CANDIDATES):
            uses = self._uses[other]
            last_asked = max(ended(request.turn.node), ended(other.turn.node))
            together = last_asked < min(started(own[0].node), started(uses[0].node))
            use = uses[-1]
            if together and self._fits(use, quote, text):
                self._uses[request], self._uses[other] = uses, own
                return use
        return None

    def _check_unrequested(self, quote: Quote, text: str, unrequested: list[ToolUse]) -> None:
        if any(self._fits(use, quote, text) for use in unrequested):
            return  # It matches a call that is already reported.
        why = self._exemptions.for_result(quote)
        if quote.label[1] and quote.label[1] not in self._pairs.known:
            why = why or "no model was offered that tool, or asked for it"
        if why:
            reason = f"{_result_in(quote)} answers no request, but {why}"
            self._skip(quote.turn.node.selector, reason)
        else:
            self._add_invented(quote, "that no model reply asked for")

    def _fits(self, use: ToolUse, quote: Quote, text: str) -> bool:
        return _had_ended(use, quote) and not self._compare(use, quote, text)

    def _compare(self, use: ToolUse, quote: Quote, text: str) -> Mismatch | None:
        """Compare a result in a prompt with the tool's own. Cached, as later prompts repeat it."""
        if (use, text) not in self._outcomes:
            nodes = filter(None, [use.node, self._pairs.dispatchers.get(use)])
            outcomes = [results.mismatch(quote.content, node) for node in nodes]
            # A dispatcher may rephrase a failure, but it may not change a result.
            outcome = best(outcomes) if use.node.state != "returned" else outcomes[0]
            if outcome and not outcome.doubt and use.node.kind not in ("tool", "retrieval"):
                outcome = Mismatch((), text, None, "its framework words an agent's result")
            self._outcomes[use, text] = outcome
        return self._outcomes[use, text]

    def _add_invented(self, quote: Quote, why: str) -> None:
        message = f"{_result_in(quote)} is for a call {why}: {_brief(quote.content)}"
        self._add_fault("result", quote.turn.node.selector, message)

    def _is_new(self, finding: object) -> bool:
        is_new = finding not in self._reported
        self._reported.add(finding)
        return is_new

    def _add_fault(self, kind: FaultKind, selector: str, message: str) -> None:
        self.faults.append(BrokenLink(kind, selector, printable(message)))

    def _skip(self, selector: str, reason: str) -> None:
        self.unchecked.append(Unchecked(selector, printable(reason)))


def _had_ended(use: ToolUse, quote: Quote) -> bool:
    return ended(use.node) < started(quote.turn.node)


def _result_in(quote: Quote) -> str:
    return f"the result of {quote.name or quote.label[0] or 'a tool'} in message {quote.place + 1}"


def _brief(value: normalize.Value) -> str:
    return shortened(normalize.to_text(value), _MAX_VALUE_LENGTH)
