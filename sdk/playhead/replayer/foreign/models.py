"""Matches requests to a model with foreign spans, and answers them."""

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
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.divergence import Finding
from playhead.replayer.foreign import call_ids, duplicate_spans, replies, request_match
from playhead.replayer.foreign.conventions.table import SCOPE, convention_of
from playhead.replayer.foreign.match_state import ForeignMatchState, explain_missing, one_too_many
from playhead.replayer.matching.call_matcher import Choice, IncomingCall
from playhead.replayer.reader import InvalidRecordingError

_ANSWERS = ("messages", "embeddings", "response")


class _Request(NamedTuple):
    """A model request, with the dialect-neutral form from `request_match` in `common`."""

    common: Object
    exact: Object
    """The raw body of an OpenAI request. Empty for other providers, or if the span lacks it."""


class ModelCalls:
    """The `CallMatcher` for foreign model spans. Creating it raises if none has content."""

    def __init__(self, state: ForeignMatchState) -> None:
        self._state, self.changes, recording = state, state.changes, state.recording
        replacements = duplicate_spans.replacements(recording)
        # An option that names a duplicate span applies to the spans that are served in its place.
        overridden = state.plan.overridden
        for span in recording.nodes:
            if span.id in overridden:
                for other in replacements.get(span.id, ()):
                    overridden.setdefault(other.id, overridden[span.id])
        for ids in (state.live_ids, state.ignored_ids):
            pending = list(ids)
            while pending:
                more = {node.id for node in replacements.get(pending.pop(), ())} - ids
                ids |= more
                pending += more
        self._spans = [n for n in recording.nodes if n.kind == "llm" and n.id not in replacements]
        self._conventions = {span.id: convention_of(span) for span in self._spans}
        self._requests: dict[str, _Request] = {}
        self._keeps: defaultdict[object, set[str]] = defaultdict(set)
        for span in self._spans:
            given = as_object(span.input_data)
            self._keeps[span.attributes.get(SCOPE)] |= {*given, *as_object(given.get("parameters"))}
        self._last_failed: list[Node] = []
        self._require_content()

    @property
    def unchecked(self) -> list[str]:
        return self._state.unchecked()

    def unused(self) -> list[Node]:
        return self._state.unused(self._spans)

    def choose(self, incoming: IncomingCall) -> Choice | Finding:
        """Match a model request to a span. If it is to run live, the choice has no node."""
        state, call = self._state, incoming.captured
        dialect = dialects.by_name(call.attributes[semconv.DIALECT])
        assert dialect is not None
        body = values.plain(call.data["body"])
        exact = as_object(body) if dialect.provider == "openai" else {}
        now = _Request(request_match.of_request(dialect, call.data["path"], body), exact)
        embeds = dialect.operation == "embeddings"
        similar = [span for span in self._spans if (span.name == "embeddings") == embeds]
        unused = [span for span in similar if span.id not in state.used]
        reusable = [span for span in similar if span.id in state.reusable]
        always_live = state.always_live(call)
        # Some clients retry a failed call even when told not to. One span covers all their tries.
        for span in (*unused, *self._last_failed, *reusable):
            if _has_request(span) and self._compare(span, now)[0] is None:
                state.reusable.pop(span.id, None)
                return self._serve(span, call, dialect, now, always_live, "recorded")
        if not unused:
            change = f"{call.kind} ran live, and was not recorded."
            if choice := state.choose_new(call, always_live, change):
                return choice
            line = one_too_many(similar) or "The spans hold no such model call."
            return state.explain.new_call(call, [line])
        span = unused[0]
        live = always_live or span.id in state.live_ids
        if span.id in state.ignored_ids:
            return self._serve(span, call, dialect, now, live, "recorded")
        is_overridden = state.plan.override_for(span, call.kind, call.name) is not None
        live = live or (not is_overridden and state.falls_back(span, call))
        if not (live or is_overridden) and state.options.match == "strict":
            # Concurrent calls come in any order, so the next span may be another call's.
            span = min(unused, key=lambda each: self._distance(each, now))
        if not _has_request(span):
            finding = self._no_content(span, "the prompt")
        else:
            difference = self._compare(span, now)[0]
            assert difference is not None
            finding = state.changed_input(span, difference)
        if not (live or is_overridden) and state.options.match != "order":
            return finding
        state.changes.append(finding.text())
        return self._serve(span, call, dialect, now, live, "stale")

    def _serve(
        self,
        span: Node,
        call: CapturedCall,
        dialect: dialects.Dialect,
        now: _Request,
        live: bool,
        source: Source,
    ) -> Choice | Finding:
        state = self._state
        if choice := state.override(span, call):
            return choice
        if live or span.id in state.live_ids:
            state.used.add(span.id)
            return Choice(None, "live", call)
        if not _has_reply(span):
            return self._no_content(span, "the reply")
        try:
            answer, lost = replies.exchange(call_ids.repair(span, self._spans), call, dialect)
        except replies.NoReplyError as reason:
            return state.explain.cannot_serve(span, str(reason))
        retried = span.id in state.used
        state.used.add(span.id)
        state.note_not_kept(span, [*self._compare(span, now)[1], *lost])
        # A client that is told not to retry asks again only because the program does.
        retries = answer.error_data is not None or dialect.provider not in ("openai", "anthropic")
        if span.error_data is not None and retries and not retried:
            self._last_failed.append(span)
            state.note_not_kept(span, ["how often the client tried"])
        return Choice(answer, source, call)

    def _distance(self, span: Node, now: _Request) -> int:
        """Return the number of messages in which a span's request differs from `now`."""
        both = self._requests.get(span.id, _Request({}, {})), now
        sides = (as_list(each.common.get("messages")) for each in both)
        return sum(old != new for old, new in zip_longest(*sides))

    def _no_content(self, span: Node, what: str) -> Finding:
        if span.name != "embeddings" or span.cut:
            return self._state.no_content(span, what)
        line = "The span does not hold the vectors: only OpenInference keeps them."
        return self._state.explain.cannot_serve(span, line)

    def _compare(self, span: Node, now: _Request) -> tuple[Difference | None, list[str]]:
        """Return the first difference from a span's request, and the parts that the span lacks."""
        state = self._state
        if span.id not in self._requests:
            given = as_object(values.plain(state.redactor.data(span.input_data)))
            common, exact = request_match.of_span(given), as_object(given.get("request"))
            self._requests[span.id] = _Request(common, exact)
        convention = self._conventions[span.id]
        (recorded, exact), scope = self._requests[span.id], span.attributes.get(SCOPE)
        keeps: set[str] | None = None
        implied: Object = {}
        if not at(span.input_data, "request"):
            keeps = {"messages", *self._keeps[scope]}
            for start, names in convention.always_recorded.items():
                keeps.update(names if str(scope).startswith(start) else ())
            implied = {k: v for k, v in convention.implied.items() if recorded.get(k) == v}
        served = as_text(span.attributes.get(semconv.GEN_AI_RESPONSE_MODEL))
        old, new, not_kept = request_match.comparable(recorded, implied | now.common, keeps, served)
        is_same_api = any(key in exact and key in now.exact for key in ("messages", "input"))
        if is_same_api:
            old = request_match.with_exact_fields(old, exact)
            new = request_match.with_exact_fields(new, now.exact)
        return state.difference(span, old, new), not_kept

    def _require_content(self) -> None:
        state = self._state
        answered = {*state.live_ids, *state.plan.overridden}
        needed = [n for n in self.unused() if n.id not in answered and n.name != "embeddings"]
        by_order = state.options.match == "order"
        if needed and not any((_has_request(n) or by_order) and _has_reply(n) for n in needed):
            what = "the reply" if _has_request(needed[0]) else "the prompt and the reply"
            raise InvalidRecordingError(
                f"Run {state.recording.id} cannot be replayed, because of {needed[0].title}. "
                + explain_missing(needed[0], what)
            )


def _has_request(span: Node) -> bool:
    # If one input attribute is truncated, the others may be too, without any sign of it.
    asked = at(span.input_data, "messages") or at(span.input_data, "request")
    return bool(asked) and all(map(_is_output, span.cut))


def _has_reply(span: Node) -> bool:
    has_content = any(at(span.output_data, key) for key in _ANSWERS)
    return span.error_data is not None or (has_content and not any(map(_is_output, span.cut)))


def _is_output(attribute: str) -> bool:
    return "output" in attribute or "completion" in attribute
