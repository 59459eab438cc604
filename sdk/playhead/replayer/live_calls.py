"""The last checks before a call runs live, or an allowed request is sent."""

from __future__ import annotations

import json

from playhead.boundary.database import Query
from playhead.boundary.http import HttpRequest
from playhead.boundary.scope import Call
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.selectors import selector_prefix
from playhead.recorder.capture.input import CapturedCall
from playhead.recorder.open_node import OpenNode
from playhead.replayer.divergence import Finding
from playhead.replayer.network import api_keys, fake_secrets
from playhead.replayer.options import InvalidOptionError
from playhead.replayer.state import ReplayState

LIVE_LIMIT_HEADING = "The cap on live calls stopped the replay at"


class LiveCalls:
    """Checks and counts the calls that a replay runs live."""

    def __init__(self, state: ReplayState) -> None:
        self._state, self._count = state, 0
        self._models_with_a_request: set[str] = set()

    def check(
        self, call: Call, captured: CapturedCall, parent: OpenNode | None, recorded: Node | None
    ) -> None:
        """Stop the replay if this call must not run live. Otherwise count it.

        It must not carry a fake credential, use an address from an environment variable that was
        set from the recording, or exceed `most_live`.
        """
        state = self._state
        if isinstance(call.input, HttpRequest):
            require_credentials(state, call.input, captured)
        elif isinstance(call.input, Query) and fake_secrets.has_placeholder(call.input):
            problem = (
                f"A call of {selector_prefix(captured.kind, captured.name)} is to run live, but it "
                "holds a placeholder in place of a credential. Nothing was sent. Leave this query "
                "stubbed: give `live` the selectors of the other queries."
            )
            state.reject_option(InvalidOptionError(problem), captured.kind)
        if (finding := state.external_finding()) is not None:
            state.diverge(finding)
        if isinstance(call.input, HttpRequest):
            state.refuse_served_address(state.variables.source_in(call.input.url.split("/")[2]))
        elif call.shape == "process":
            state.refuse_served_address(state.variables.source_in(repr([call.input, call.context])))
            state.isolation.let_through(f"the program {call.name}")
        self._count_call(captured, parent)
        if note := state.privacy.live_note(captured, recorded):
            state.note(note)

    def _count_call(self, call: CapturedCall, parent: OpenNode | None) -> None:
        is_in_model = parent is not None and (parent.source, parent.kind) == ("live", "llm")
        if parent and is_in_model and parent.id not in self._models_with_a_request:
            # A live `@llm` function and its first request count as one call.
            self._models_with_a_request.add(parent.id)
        elif (limit := self._state.options.most_live) is None or self._count < limit:
            self._count += 1
        else:
            name = selector_prefix(call.kind, call.name)
            line = f"It was allowed {limit}, and this call was not made."
            self._state.diverge(Finding(name, name, (line,), heading=LIVE_LIMIT_HEADING))


def require_credentials(
    state: ReplayState, request: HttpRequest, captured: CapturedCall | None
) -> None:
    """Stop the replay if a request has a redaction marker or a placeholder for a credential.

    `captured` is the request's live call, or None for a request that is not a node.
    """
    if captured is not None:
        what = f"A call of {selector_prefix(captured.kind, captured.name)} is to run live"
    else:
        what = f"A request to {state.run.redactor.url(request.url).partition('?')[0]} is to be sent"
    if (place := fake_secrets.marker_in(request)) is not None:
        problem = f"{what}, but {place} holds a redaction marker in place of a credential."
        problem += f" Nothing was sent. {_marker_advice(state, place)}"
    elif (variable := fake_secrets.missing_variable(request)) is None:
        return
    elif api_keys.is_local(request):
        state.note(f"{what}, and {variable} is not set, so it carries a placeholder.")
        return
    else:
        problem = f"{what}, but {variable} is not set. Set it: nothing was sent."
    state.reject_option(InvalidOptionError(problem), captured.kind if captured else "http")


def _marker_advice(state: ReplayState, place: str) -> str:
    """Return advice on which calls to run live, to get the real credential for `place`."""
    options, sources = state.options, fake_secrets.marker_sources(_served_nodes(state), place)
    if not sources:
        return (
            "No recorded call gave it, so it comes from the run's input or a stored file, "
            "where secrets are not kept. Give the program the real credential."
        )
    # The calls inside a live node stay stubbed, and one of them may be where the token is from.
    inner = list(state.recording.subtree(source := sources[0]))
    needed = {source.id, *(node.id for node in fake_secrets.marker_sources(inner, place))}
    for node in reversed(inner[1:]):
        if node.id in needed and node.parent_id is not None:
            needed.add(node.parent_id)
    more = [n.selector for n in inner if n.id in needed and n.kind not in EXECUTING_KINDS]
    if options.as_flags:
        option = "add " + " ".join(options.spell("live", each) for each in more)
    else:
        option = f"pass live={json.dumps([*options.live, *more])}"
    advice = f"It is from the recorded answer of {source.title}. Run that live too: {option}."
    if others := ", ".join(node.selector for node in sources[1:6]):
        advice += f" If it is not from there, these gave a marker as well: {others}."
    return advice


def _served_nodes(state: ReplayState) -> list[Node]:
    """Return the recorded nodes whose answers the program has had so far, in order."""
    with state.run.lock:
        live = {id for id, node in state.sink.nodes.items() if node.source == "live"}
        live, used = live | state.live_nodes, state.matching.index.used
        return [
            recorded
            for id, recorded in state.counterparts.items()
            if recorded.id in used and recorded.kind not in EXECUTING_KINDS and id not in live
        ]
