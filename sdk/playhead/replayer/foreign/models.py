"""Answers requests to a model from other people's spans."""

from __future__ import annotations

from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects.fields import Object, as_list, as_object, as_text, at
from playhead.envelope import values
from playhead.envelope.difference import Difference
from playhead.envelope.node import Node, Source
from playhead.envelope.recording import Recording
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.divergence import Finding
from playhead.replayer.foreign import (
    call_ids,
    duplicate_spans,
    openai_fields,
    replies,
    request_match,
)
from playhead.replayer.foreign.conventions.table import SCOPE, convention_of
from playhead.replayer.foreign.match_state import ForeignMatchState, lack, one_too_many
from playhead.replayer.matching.policy import Choice
from playhead.replayer.options import Options
from playhead.replayer.reader import InvalidRecordingError

_ANSWERS = ("messages", "embeddings", "response")


class _Request(NamedTuple):
    question: Object
    exact: Object
    """The body, if it is OpenAI's and was kept."""


class ModelCalls:
    """The model spans of one replay. Its caller holds a lock around each method."""

    def __init__(
        self, recording: Recording, options: Options, ledger: ForeignMatchState | None = None
    ) -> None:
        """Raises `InvalidRecordingError` if the spans have no content."""
        self._ledger = ledger = ledger or ForeignMatchState(recording, options)
        self._stand_ins = duplicate_spans.stand_ins(recording)
        overridden = ledger.plan.overridden
        for span in recording.nodes:
            if span.id in overridden:
                for twin in self._stand_ins.get(span.id, ()):
                    overridden.setdefault(twin.id, overridden[span.id])
        for ids in (ledger.live_ids, ledger.ignoring.left_out):
            pending = list(ids)
            while pending:
                more = {node.id for node in self._stand_ins.get(pending.pop(), ())} - ids
                ids |= more
                pending += more
        self._spans = [
            n for n in recording.nodes if n.kind == "llm" and n.id not in self._stand_ins
        ]
        self._conventions = {span.id: convention_of(span) for span in self._spans}
        self._asked: dict[str, _Request] = {}
        self._keeps: defaultdict[object, set[str]] = defaultdict(set)
        for span in self._spans:
            given = as_object(span.input_data)
            self._keeps[span.attributes.get(SCOPE)] |= {*given, *as_object(given.get("parameters"))}
        self._last_failed: list[Node] = []
        self._require_content()

    @property
    def changes(self) -> list[str]:
        return self._ledger.changes

    @property
    def unchecked(self) -> list[str]:
        return list(self._ledger.unchecked())

    def unused(self) -> list[Node]:
        used, left_out = self._ledger.used, self._ledger.ignoring.left_out
        return [span for span in self._spans if span.id not in used and span.id not in left_out]

    def choose(self, call: CapturedCall, site: str = "") -> Choice | Finding:
        """`call` is a request with a dialect. A live choice has no recorded node."""
        ledger = self._ledger
        dialect = dialects.by_name(call.attributes[semconv.DIALECT])
        assert dialect is not None
        body = values.plain(call.data["body"])
        now = _Request(
            request_match.of_request(dialect, call.data["path"], body),
            as_object(body) if dialect.provider == "openai" else {},
        )
        embeds = dialect.operation == "embeddings"
        alike = [span for span in self._spans if (span.name == "embeddings") == embeds]
        unused = [span for span in alike if span.id not in ledger.used]
        always_live = ledger.always_live(call.kind, call.name)
        # Clients that take no hint try a failed call again, within what was one span.
        for span in (*unused, *self._last_failed, *ledger.spare(alike)):
            if _has_question(span) and self._compare(span, now)[0] is None:
                ledger.matcher.spare.pop(span.id, None)
                return self._serve(span, call, dialect, now, site, always_live, "recorded")
        if not unused:
            change = f"{call.kind} ran live, and was not recorded."
            if choice := ledger.beyond_the_spans(call, always_live, change):
                return choice
            line = one_too_many(alike) or "The spans hold no such model call."
            return ledger.explain.new_call(call, site, [line])
        span = unused[0]
        live = always_live or span.id in ledger.live_ids
        if span.id in ledger.ignoring.left_out:
            return self._serve(span, call, dialect, now, site, live, "recorded")
        given = ledger.plan.override_for(span, call.kind, call.name) is not None
        live = live or (not given and ledger.falls_back(span, call))
        if not (live or given) and ledger.options.match == "strict":
            # Concurrent calls come in any order, so the next span may be another call's.
            span = min(unused, key=lambda each: self._distance(each, now))
        if not _has_question(span):
            finding = self._lacking(span, "the prompt", site)
        else:
            difference = self._compare(span, now)[0]
            assert difference is not None
            finding = ledger.changed(span, difference, site)
        if not (live or given) and ledger.options.match != "order":
            return finding
        ledger.changes.append(finding.text())
        return self._serve(span, call, dialect, now, site, live, "stale")

    def _serve(
        self,
        span: Node,
        call: CapturedCall,
        dialect: dialects.Dialect,
        now: _Request,
        site: str,
        live: bool,
        source: Source,
    ) -> Choice | Finding:
        ledger = self._ledger
        if choice := ledger.overridden(span, call):
            return choice
        if live or span.id in ledger.live_ids:
            ledger.used.add(span.id)
            return Choice(None, "live", call)
        if not _has_answer(span):
            return self._lacking(span, "the reply", site)
        try:
            answer, lost = replies.exchange(call_ids.mended(span, self._spans), call, dialect)
        except replies.NoReplyError as reason:
            return ledger.explain.cannot_serve(span, site, str(reason))
        retried = span.id in ledger.used
        ledger.used.add(span.id)
        ledger.not_kept(span, [*self._compare(span, now)[1], *lost])
        # A client that is told not to retry asks again only because the program does.
        retries = answer.error_data is not None or dialect.provider not in ("openai", "anthropic")
        if span.error_data is not None and retries and not retried:
            self._last_failed.append(span)
            ledger.not_kept(span, ["how often the client tried"])
        return Choice(answer, source, call)

    def _distance(self, span: Node, now: _Request) -> int:
        """In how many messages the two differ."""
        both = self._asked.get(span.id, _Request({}, {})), now
        sides = (as_list(each.question.get("messages")) for each in both)
        return sum(old != new for old, new in zip_longest(*sides))

    def _lacking(self, span: Node, what: str, site: str) -> Finding:
        if span.name != "embeddings" or span.cut:
            return self._ledger.without_content(span, what, site)
        line = "The span does not hold the vectors: only OpenInference keeps them."
        return self._ledger.explain.cannot_serve(span, site, line)

    def _compare(self, span: Node, now: _Request) -> tuple[Difference | None, list[str]]:
        ledger = self._ledger
        if span.id not in self._asked:
            given = as_object(values.plain(ledger.redactor.data(span.input_data)))
            self._asked[span.id] = _Request(
                request_match.of_span(given), as_object(given.get("request"))
            )
        convention = self._conventions[span.id]
        (recorded, exact), scope = self._asked[span.id], span.attributes.get(SCOPE)
        keeps: set[str] | None = None
        implied: Object = {}
        if not at(span.input_data, "request"):
            keeps = {"messages", *self._keeps[scope]}
            for start, names in convention.always_keeps.items():
                keeps.update(names if str(scope).startswith(start) else ())
            implied = {k: v for k, v in convention.implied.items() if recorded.get(k) == v}
        served = as_text(span.attributes.get(semconv.GEN_AI_RESPONSE_MODEL))
        old, new, unkept = request_match.narrowed(recorded, implied | now.question, keeps, served)
        if openai_fields.is_same_api(exact, now.exact):
            old, new = openai_fields.added(old, exact), openai_fields.added(new, now.exact)
        return ledger.difference(span, old, new), unkept

    def _require_content(self) -> None:
        ledger = self._ledger
        left = [
            span
            for span in self.unused()
            if span.id not in {*ledger.live_ids, *ledger.plan.overridden}
        ]
        needed = [span for span in left if span.name != "embeddings"]
        by_order = ledger.options.match == "order"
        if needed and not any(
            (_has_question(span) or by_order) and _has_answer(span) for span in needed
        ):
            what = "the reply" if _has_question(needed[0]) else "the prompt and the reply"
            raise InvalidRecordingError(
                f"Run {ledger.recording.id} cannot be replayed, because of {needed[0].title}. "
                + lack(needed[0], what)
            )


def _has_question(span: Node) -> bool:
    # Beside a cut attribute, the others may be cut too, and would then show no sign of it.
    asked = at(span.input_data, "messages") or at(span.input_data, "request")
    return bool(asked) and all(map(_is_reply, span.cut))


def _has_answer(span: Node) -> bool:
    said = any(at(span.output_data, key) for key in _ANSWERS)
    return span.error_data is not None or (said and not any(map(_is_reply, span.cut)))


def _is_reply(attribute: str) -> bool:
    return "output" in attribute or "completion" in attribute
