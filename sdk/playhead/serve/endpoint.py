"""Answers model requests from a recording, or refuses them. It never forwards a request."""

from __future__ import annotations

import hmac
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import unquote

from playhead import dialects
from playhead.boundary.http import HttpRequest
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import Call
from playhead.envelope.node import Node, Source
from playhead.envelope.recording import Recording
from playhead.integrations.http import request_body
from playhead.recorder.capture.input import CapturedCall, capture_call
from playhead.recorder.redaction import RunRedactor
from playhead.replayer.divergence import Divergence, Finding
from playhead.replayer.foreign.match_state import ForeignMatchState
from playhead.replayer.foreign.models import ModelCalls
from playhead.replayer.http_response import as_served
from playhead.replayer.matching.call_matcher import CallMatcher, Choice, IncomingCall
from playhead.replayer.matching.context import build_context
from playhead.replayer.messages import stopped_at
from playhead.replayer.options import Options
from playhead.replayer.reader import require_content
from playhead.replayer.redaction import ReplayRedaction
from playhead.runtime.record_session import current_settings
from playhead.runtime.redaction_rules import existing_pseudonyms
from playhead.serve import responses
from playhead.serve.matcher import ProviderCalls
from playhead_exporter.http_server import MAX_BODY, Request, RequestRefusedError, Response

# A status that no client retries. They retry 408, 409, 429 and 5xx, and some retry 422.
_DIVERGED = 400
_REPLAY_ONLY_OPTIONS = ("live", "skip", "fallback", "override")
# A call that was cancelled or timed out is held this much longer than it took, up to a maximum.
_GRACE, _MAX_HOLD = 5.0, 30.0
# Seconds to wait before dropping a connection, since Node.js then discards unread chunks.
_DROP_DELAY = 0.1


@dataclass(frozen=True)
class ServingReport:
    """What an endpoint served, what it left unused, and how its clients diverged."""

    served: tuple[tuple[str, Source], ...]
    """Each node's selector and source, in order of serving."""
    unused: tuple[str, ...]
    divergences: tuple[Divergence, ...]
    changes: tuple[str, ...]
    unchecked: tuple[str, ...]
    notes: tuple[str, ...]


class Endpoint:
    """The request handler for one recording. Pass its `handle` and `refuse` to a `Server`.

    With a `secret`, every path must begin with it.
    """

    def __init__(
        self,
        recording: Recording,
        options: Options,
        on_divergence: Callable[[Divergence], None] = lambda _: None,
        secret: str = "",
    ) -> None:
        require_content(recording)
        self.base = f"/{secret}" if secret else ""
        self._recording, self._options, self._on_divergence = recording, options, on_divergence
        self._privacy, settings = ReplayRedaction(recording), current_settings()
        key = existing_pseudonyms(settings) if self._privacy.needs_key else None
        self._privacy.offer(settings.redact, key)
        self._notes = dict.fromkeys(f"The recording has a gap: {gap}." for gap in recording.gaps)
        self._redactor = RunRedactor(self._privacy.redaction, self._note)
        context = build_context(recording, options, self._privacy.bindings)
        self._ignoring, self._explain = context.ignore, context.explain
        self._calls: CallMatcher
        if recording.foreign:
            self._calls = ModelCalls(ForeignMatchState(context, self._redactor))
        else:
            self._calls = ProviderCalls(recording, options, self._privacy.bindings)
        self._served: list[tuple[str, Source]] = []
        self._divergences: list[Divergence] = []
        self._lock, self._closing = threading.RLock(), threading.Event()

    def handle(self, request: Request) -> Response:
        head, path = request.path[: len(self.base)], request.path[len(self.base) :]
        if not hmac.compare_digest(head.encode(), self.base.encode()):
            raise RequestRefusedError(403, "Use the whole base URL that `playhead serve` printed.")
        if request.method in ("GET", "HEAD") and path in ("", "/", "/favicon.ico"):
            return Response(body=b"playhead serve is ready.\n")
        call = self._capture(request, path)
        if self._recording.foreign and call.kind != "llm":
            line = "It is no model call, and only those can be answered from these spans."
            return self._diverge(request, self._explain.new_call(call, [line], advice=False))
        with self._lock:
            choice = self._calls.choose(IncomingCall(call))
        if isinstance(choice, Finding):
            return self._diverge(request, choice)
        answer = self._answer(request, choice)
        return self._diverge(request, answer) if isinstance(answer, Finding) else answer

    def refuse(self, request: Request, refusal: RequestRefusedError) -> Response:
        """Return the response to a request that was refused before it could be matched."""
        # An unauthorised request, or one that was never sent whole, is no divergence of the agent.
        if refusal.status == 403 or request.is_gone():
            return _error(request, refusal.status, str(refusal), "playhead_refused")
        title = f"{request.method} {self._redactor.text(request.path.removeprefix(self.base))}"
        return self._diverge(request, Finding("http", title, (str(refusal),)))

    def close(self) -> None:
        """Drop the connections that are being held open to replay a cancellation or a timeout."""
        self._closing.set()

    def report(self) -> ServingReport:
        with self._lock:
            unused, divergences = self._calls.unused(), list(self._divergences)
            # A divergence explains the calls that did not follow it.
            if unused and not divergences and self._options.match == "strict":
                divergences.append(self._divergence(self._explain.unused(unused)))
            recording = self._recording
            idle = [] if recording.foreign else self._ignoring.unused_entries(recording.nodes)
            notes = [f"The ignored path {path} is in no recorded node." for path in idle]
            bindings = self._privacy.bindings
            return ServingReport(
                served=tuple(self._served),
                unused=tuple(node.selector for node in unused),
                divergences=tuple(divergences),
                changes=(*self._calls.changes, *bindings.changed),
                unchecked=(*self._calls.unchecked, *bindings.unchecked),
                notes=(*self._notes, *notes),
            )

    def _capture(self, request: Request, path: str) -> CapturedCall:
        content = request.read(MAX_BODY)
        # The server has undone the encoding.
        headers = [(k, v) for k, v in request.headers.items() if k != "content-encoding"]
        data = request_body.as_json(headers, content)
        dialect = dialects.recognise(request.method, unquote(path), data)
        query = f"?{request.query}" if request.query else ""
        url = f"http://localhost/{path.lstrip('/')}{query}"
        body = partial(request_body.parse, headers, content)
        name = dialect.name if dialect else None
        described = HttpRequest(request.method, url, headers, body, name)
        call = Call("llm" if dialect else "http", request.method, described, "exchange")
        return capture_call(call, self._redactor, None, format=1)  # Headers differ by client.

    def _answer(self, request: Request, choice: Choice) -> Response | Finding:
        node = choice.recorded
        assert node is not None, "nothing runs live here"
        if node.state == "open":
            return stopped_at(node, "")
        if self._privacy.was_withheld(node):
            line = "Its answer was withheld, so there is none to serve."
            return self._explain.cannot_serve(node, line)
        if node.output_data is None:
            return self._no_answer(request, node, choice.source)
        head, chunks = as_served(node, self._privacy.bindings)
        left_out: tuple[str, ...] = ()
        try:
            # A foreign run's response is rebuilt in the requested form, so needs no conversion.
            if not self._recording.foreign:
                head, chunks, left_out = responses.in_requested_form(
                    node, head, chunks, choice.call, request.query
                )
        except dialects.UnwritableError as error:
            line = (
                f"The request asks for another form of answer than the recorded one, and {error}."
            )
            return self._explain.cannot_serve(node, line)
        if left_out:
            self._note(f"{node.title} was served in another form, without: {', '.join(left_out)}.")
        self._mark_served(node, choice.source)
        breaks = node.partial or node.state == "raised"
        ending = partial(self._before_drop, request, node) if breaks else None
        response = responses.response(head, chunks, self.base, ending)
        extra = {"x-playhead-node": node.selector, "x-playhead-source": choice.source}
        return replace(response, headers={**response.headers, **extra})

    def _no_answer(self, request: Request, node: Node, source: Source) -> Finding:
        """Replay a call that got no response, by raising `ConnectionAbortedError`.

        If the recorded client cancelled the call and this one keeps waiting, return a divergence.
        """
        if node.state != "raised" and not self._wait_for_disconnect(request, node):
            line = "It was cancelled in the recording, so it has no result. Now nothing cancels it."
            return self._explain.cannot_serve(node, line)
        self._mark_served(node, source)
        if node.state == "raised":
            self._wait_for_disconnect(request, node)
        raise ConnectionAbortedError

    def _before_drop(self, request: Request, node: Node) -> None:
        if self._wait_for_disconnect(request, node) or node.state == "raised":
            return
        line = (
            f"The program reads further into this stream than the {len(node.chunks)} chunks "
            "recorded, or keeps it open. Its connection was dropped."
        )
        self._diverge(request, self._explain.cannot_serve(node, line))

    def _wait_for_disconnect(self, request: Request, node: Node) -> bool:
        """Wait about as long as the recorded call took. Return whether the client disconnected."""
        seconds = _DROP_DELAY
        if node.state != "raised" or "timeout" in node.error_text.lower():
            took = max(0, (node.end_ns or 0) - node.start_ns) / 1e9
            seconds = min(took + _GRACE, _MAX_HOLD)
        deadline = monotonic() + seconds
        while not request.is_gone():
            if self._closing.wait(0.02) or monotonic() > deadline:
                return request.is_gone()
        return True

    def _mark_served(self, node: Node, source: Source) -> None:
        with self._lock:
            self._served.append((node.selector, source))

    def _note(self, text: str) -> None:
        with self._lock:
            self._notes[text] = None

    def _divergence(self, finding: Finding) -> Divergence:
        spell = self._options.spell
        lacking = [spell(name) for name in _REPLAY_ONLY_OPTIONS]
        advice = [line for line in finding.advice if not any(name in line for name in lacking)]
        if finding.path:
            advice.append(f"If the value is incidental, pass {spell('ignore', finding.path)}.")
        return replace(finding, advice=tuple(advice)).divergence(self._privacy.hints(finding))

    def _diverge(self, request: Request, finding: Finding) -> Response:
        with self._lock:
            self._divergences.append(divergence := self._divergence(finding))
            self._on_divergence(divergence)
        return _error(request, _DIVERGED, str(divergence), "playhead_divergence")


def _error(request: Request, status: int, message: str, code: str) -> Response:
    path = unquote(request.path)
    # The body may be unread or malformed, and the path is enough to tell whose client this is.
    dialect = dialects.recognise("POST", path, {"model": "", "messages": []})
    error = dialects.write_error(dialect, status, message, code=code, path=path, retry=False)
    headers = dict(error.headers)
    return Response(status, error.body, headers.pop("content-type"), headers)
