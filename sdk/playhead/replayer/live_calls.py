"""The last checks on a call that the options send live, or let through."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from playhead.boundary.http import HttpRequest
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.selectors import series
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.divergence import Finding
from playhead.replayer.network import api_keys, fake_secrets
from playhead.replayer.node import ReplayedNode
from playhead.replayer.options import InvalidOptionError

if TYPE_CHECKING:
    from playhead.replayer.replayer import Replayer


class LiveCalls:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._allowance = replayer, LiveCallLimit(replayer.options.most_live)

    def let_through(
        self, parent: ReplayedNode | None, captured: CapturedCall, recorded: Node | None
    ) -> None:
        is_model = parent is not None and (parent.source, parent.captured.kind) == ("live", "llm")
        if finding := self._allowance.refusal(captured, parent.id if parent and is_model else None):
            self._replayer.diverge(finding)
        if note := self._replayer.privacy.live_note(captured, recorded):
            self._replayer.notes[note] = None

    def require_credentials(self, request: HttpRequest, captured: CapturedCall | None) -> None:
        """Raise if the request has a stand-in for a secret. Without `captured` it is no node."""
        if captured is not None:
            what = f"A call of {series(captured.kind, captured.name)} is to run live"
        else:
            url = self._replayer.run.redactor.url(request.url).partition("?")[0]
            what = f"A request to {url} is to be sent"
        if (place := fake_secrets.marker_in(request)) is not None:
            problem = f"{what}, but {place} holds a redaction marker in place of a credential."
            raise InvalidOptionError(f"{problem} Nothing was sent. {self._remedy(place)}")
        if (variable := fake_secrets.missing_variable(request)) is None:
            return
        if not api_keys.is_local(request):
            raise InvalidOptionError(
                f"{what}, but {variable} is not set. Set it: nothing was sent."
            )
        note = f"{what}, and {variable} is not set, so it carries a placeholder."
        self._replayer.notes[note] = None

    def _remedy(self, place: str) -> str:
        replayer, options = self._replayer, self._replayer.options
        givers = fake_secrets.givers(self._served(), place)
        if not givers:
            return (
                "No recorded call gave it, so it comes from the run's input or a stored file, "
                "where secrets are not kept. Give the program the real credential."
            )
        # The calls inside a live node stay stubbed, and one of them may be where the token is from.
        inner = list(replayer.recording.subtree(giver := givers[0]))
        needed = {giver.id, *(node.id for node in fake_secrets.givers(inner, place))}
        for node in reversed(inner[1:]):
            if node.id in needed and node.parent_id is not None:
                needed.add(node.parent_id)
        more = [n.selector for n in inner if n.id in needed and n.kind not in EXECUTING_KINDS]
        if options.as_flags:
            option = "add " + " ".join(options.spell("live", each) for each in more)
        else:
            option = f"pass live={json.dumps([*options.live, *more])}"
        remedy = f"It is from the recorded answer of {giver.title}. Run that live too: {option}."
        if others := ", ".join(node.selector for node in givers[1:6]):
            remedy += f" If it is not from there, these gave a marker as well: {others}."
        return remedy

    def _served(self) -> list[Node]:
        """The recorded nodes whose answers the program has had so far, in order."""
        replayer = self._replayer
        with replayer.run.lock:
            live = {id for id, node in replayer.sink.nodes.items() if node.source == "live"}
            live |= replayer.live_nodes
            return [
                recorded
                for id, recorded in replayer.counterparts.items()
                if recorded.id in replayer.matcher.used
                and recorded.kind not in EXECUTING_KINDS
                and id not in live
            ]


CAPPED = "The cap on live calls stopped the replay at"


class LiveCallLimit:
    def __init__(self, most: int | None) -> None:
        self._most, self._made = most, 0
        self._have_asked: set[str] = set()

    def refusal(self, call: CapturedCall, inside_model: str | None) -> Finding | None:
        """Count a live call, unless it is one too many. `inside_model` is a live `@llm` node."""
        if inside_model is not None and inside_model not in self._have_asked:
            self._have_asked.add(inside_model)  # The function and its first request are one call.
            return None
        if self._most is None or self._made < self._most:
            self._made += 1
            return None
        name = series(call.kind, call.name)
        line = f"It was allowed {self._most}, and this call was not made."
        return Finding(name, name, (line,), heading=CAPPED)
