"""Resolves the selectors of `live=`, `fallback=` and `override=` against a recording."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import playhead_semconv as semconv
from playhead.envelope.node import EXECUTING_KINDS, SINCE_FORMAT_2, Node
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector
from playhead.replayer.options import InvalidOptionError, Options


class Override(NamedTuple):
    selector: Selector
    value: Any


class ReplayPlan:
    """Says which calls run, fall back or are overridden. Raises if the options contradict.

    A selector without a number, such as `tool:refund`, also selects calls that were not recorded.
    """

    def __init__(self, recording: Recording, options: Options) -> None:
        self._recording, self._options = recording, options
        self._fallback = [Selector.parse(text) for text in options.fallback]
        # Only a numbered selector must name a node: a call that falls back may well be a new one.
        self._fallback_ids = {
            node.id
            for each in self._fallback
            if each.ordinal
            for node in each.require(recording.nodes, options.spell("fallback"))
        }
        self._used_fallbacks: set[Selector] = set()
        given = [Override(Selector.parse(text), value) for text, value in options.override.items()]
        self._overrides = sorted(given, key=lambda each: -_specificity(each.selector))
        self.overridden: dict[str, Override] = {}
        """The override of each recorded node that has one, by the node's id."""
        for override in self._overrides:
            self._add(override)
        for live in map(Selector.parse, options.live):
            if live in self._fallback:
                raise InvalidOptionError(
                    f"{options.spell('live')} and {options.spell('fallback')} both name {live}. "
                    "Keep the first to execute it always, or the second to serve what matches."
                )
            for node in live.pick(recording.nodes):
                self.check_conflict(node, live, options.spell("live"))
        # `ForeignMatchState` resolves `live=` for foreign spans, where a call may have no span.
        self._live = [] if recording.foreign else list(map(Selector.parse, options.live))
        self.live_ids = {
            node.id
            for selector in self._live
            if selector.kind not in SINCE_FORMAT_2 or recording.format > 1
            for node in selector.require(recording.nodes, options.spell("live"))
        }
        self.starts_programs = any(x.kind == "process" for x in (*self._live, *self._fallback))
        """Whether the options let programs start in a format 1 run, which has no process nodes."""
        starters = set(map(starter_of, recording.child_runs))
        self.with_linked_runs = [node for node in recording.nodes if node.id in starters]
        """The nodes that started a child process which recorded calls of its own."""
        self.restarted_ids = {
            node.id for node in self.with_linked_runs if semconv.PROCESS_PYTHON in node.attributes
        }
        """Ids of the Python child processes that run again, so their linked runs can replay."""

    def _add(self, override: Override) -> None:
        option, selector = self._options.spell("override"), override.selector
        for node in selector.require(self._recording.nodes, option):
            if node.kind in EXECUTING_KINDS and (node.parent_id is None or self._recording.foreign):
                raise InvalidOptionError(
                    f"{option} names {node.title}, which always runs. Name a call inside it."
                )
            first = self.overridden.setdefault(node.id, override)
            if first is not override and _specificity(first.selector) == _specificity(selector):
                raise InvalidOptionError(
                    f"{option} gives {node.title} two values, as {first.selector} and as "
                    f"{selector}. Keep one."
                )

    def check_conflict(self, node: Node, other: Selector | None, option: str) -> None:
        """Raise if `node` is overridden, unless by a narrower selector than `option`'s `other`."""
        override = self.overridden.get(node.id)
        if override and other and _specificity(other) >= _specificity(override.selector):
            raise InvalidOptionError(
                f"{option} and {self._options.spell('override')} both name {node.title}. "
                "Keep one of them, or give the override the narrower selector."
            )

    def executes(self, recorded: Node) -> bool:
        """Whether a recorded node's code runs in the replay, instead of being stubbed."""
        is_started = recorded.id in self.live_ids or recorded.id in self.restarted_ids
        runs = recorded.kind in EXECUTING_KINDS or is_started
        return runs and recorded.id not in self.overridden

    def always_live(self, kind: str, name: str) -> bool:
        """Whether every call of this kind and name runs live."""
        return any(each.ordinal is None and each.covers(kind, name) for each in self._live)

    def override_for(self, expected: Node | None, kind: str, name: str) -> Override | None:
        """Return a call's override. `expected` is the recorded node in its position, if any."""
        if expected is not None and expected.id in self.overridden:
            return self.overridden[expected.id]
        unnumbered = (each for each in self._overrides if each.selector.ordinal is None)
        return next((each for each in unnumbered if each.selector.covers(kind, name)), None)

    def falls_back(self, expected: Node | None, kind: str, name: str) -> bool:
        """Whether a call that matches no recorded node is to run live."""
        found = [each for each in self._fallback if not each.ordinal and each.covers(kind, name)]
        self._used_fallbacks.update(found)
        return bool(found) or (expected is not None and expected.id in self._fallback_ids)

    def notes(self) -> Iterator[str]:
        for each in self._fallback:
            if each not in self._used_fallbacks and not each.pick(self._recording.nodes):
                yield f"The fallback selector {each} matched no recorded node and no call."


def starter_of(run: Recording) -> str:
    """Return the id of the node that started the process of a linked run."""
    return str(run.root.attributes[semconv.RUN_STARTED_BY]).partition("/")[0]


def _specificity(selector: Selector) -> int:
    return 2 if selector.ordinal else 1 if selector.name else 0
