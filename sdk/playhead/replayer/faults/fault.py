"""Parses a fault's text, `KIND[=TIME][@SELECTOR]`, and applies the fault to recorded nodes."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from playhead.boundary.database import Query
from playhead.boundary.http import HttpRequest
from playhead.boundary.scope import Call
from playhead.envelope.node import Node
from playhead.envelope.selectors import Selector
from playhead.envelope.values import Json
from playhead.replayer.faults import table
from playhead.replayer.faults.kind import FaultKind, FaultTarget, InvalidFaultError
from playhead.replayer.matching.call_matcher import Substitute

_TEXT = re.compile(r"(?P<kind>[\w\s.-]+?)\s*(?:[=:](?P<time>[^@]*))?(?:@(?P<selector>.*))?", re.S)
_TIME = re.compile(r"\s*([0-9]{1,7}(?:\.[0-9]{1,6})?|\.[0-9]{1,6})\s*(ms|s)\s*")
# With a selector, either name means the way in which that kind of node fails.
_COUNTERPARTS = {"error": ("server_error", "connection_lost"), "server_error": ("error",)}


@dataclass(frozen=True)
class Fault:
    """A fault that the user asked for: its kind, the nodes that it selects, and any delay."""

    kind: str
    selector: Selector | None = None
    seconds: float | None = None

    def targets(self, nodes: Sequence[Node]) -> list[Node]:
        """Return the nodes that the fault applies to. Raise `InvalidFaultError` if none."""
        picked = self.selector.require(nodes, f"the fault {self}") if self.selector else nodes
        found = [node for node in picked if self._kind_for(table.target_at(node, node.input_data))]
        if found:
            return found
        others = dict.fromkeys(name for node in picked for name in table.applicable(node))
        advice = (
            f"It needs {_kind(self.kind).needs}. These apply: {', '.join(others)}."
            if others
            else "No fault does: they strike only a model call, tool, retrieval, request or query "
            "that succeeded in the recording."
        )
        where = picked[0].title if len(picked) == 1 else "any node that it names"
        raise InvalidFaultError(
            f"The fault {self} does not apply to {where if self.selector else 'this recording'}. "
            + advice
        )

    def inject(self, recorded: Node, call: Call, request: Json) -> Substitute:
        """Return what to serve instead of `recorded`. `request` is the encoded input of `call`."""
        http = call.input if isinstance(call.input, HttpRequest) else None
        target = replace(
            table.target_at(recorded, request, http.dialect if http else None),
            transport=http.transport if http else None,
            seconds=self.seconds,
            query=call.input if isinstance(call.input, Query) else None,
        )
        if (kind := self._kind_for(target)) is None:
            raise InvalidFaultError(
                f"The fault {self} does not apply to {recorded.title} as it is called now. "
                f"It needs {_kind(self.kind).needs}."
            )
        return kind.inject(target)

    def _kind_for(self, target: FaultTarget) -> FaultKind | None:
        names = [self.kind]
        if self.selector and self.kind in _COUNTERPARTS:
            names += _COUNTERPARTS[self.kind]
        return next((kind for kind in map(_kind, names) if table.applies_to(kind, target)), None)

    def __str__(self) -> str:
        time = "" if self.seconds is None else f"={self.seconds * 1000:.3f}".rstrip("0")
        time = time and time.removesuffix(".") + "ms"
        return self.kind + time + (f"@{self.selector}" if self.selector else "")


def parse(text: str) -> Fault:
    found = _TEXT.fullmatch(text.strip()) if isinstance(text, str) else None
    if found is None:
        raise InvalidFaultError(
            f"{text!r} is not a fault. Write KIND or KIND@SELECTOR, as in timeout@llm#2. "
            f"The kinds are {', '.join(table.kinds())}."
        )
    kind = _kind(found["kind"])
    selector = None if found["selector"] is None else Selector.parse(found["selector"])
    if found["time"] is None:
        return Fault(kind.name, selector)
    if not kind.timed:
        raise InvalidFaultError(
            f"{text!r} is not a fault: only delay takes a value. To name a node, write "
            f"{kind.name}@SELECTOR."
        )
    if (time := _TIME.fullmatch(found["time"])) is None:
        raise InvalidFaultError(
            f"{text!r} needs a time with its unit, as in delay=250ms or delay=2s@tool."
        )
    return Fault(kind.name, selector, float(time[1]) / (1000 if time[2] == "ms" else 1))


def _kind(spelling: str) -> FaultKind:
    if (kind := table.find(spelling)) is not None:
        return kind
    close = difflib.get_close_matches(spelling, table.kinds(), 1)
    guess = f" Did you mean {close[0]}?" if close else ""
    raise InvalidFaultError(
        f"There is no fault called {spelling!r}.{guess} The kinds are {', '.join(table.kinds())}. "
        "For one of your own, list the module that registers it in fault_modules under "
        "[tool.playhead]."
    )
