"""Which nodes `fallback=` and `override=` name, and whether the options agree with one another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector
from playhead.replayer.options import InvalidOptionError, Options


class Override(NamedTuple):
    selector: Selector
    value: Any


class Plan:
    """A selector that does not count also names the calls beyond those recorded."""

    def __init__(self, recording: Recording, options: Options) -> None:
        self._recording, self._options = recording, options
        self._fallback = [Selector.parse(text) for text in options.fallback]
        # A call that falls back may well be of a kind or a name that the recording lacks.
        self._fallback_ids = {
            node.id
            for each in self._fallback
            if each.ordinal
            for node in each.require(recording.nodes, options.spell("fallback"))
        }
        self._fell_back: set[Selector] = set()
        given = [Override(Selector.parse(text), value) for text, value in options.override.items()]
        self._overrides = sorted(given, key=lambda each: -narrowness(each.selector))
        self.overridden: dict[str, Override] = {}
        """By the id of the recorded node."""
        for override in self._overrides:
            self._add(override)
        for live in map(Selector.parse, options.live):
            if live in self._fallback:
                raise InvalidOptionError(
                    f"{options.spell('live')} and {options.spell('fallback')} both name {live}. "
                    "Keep the first to execute it always, or the second to serve what matches."
                )
            for node in live.pick(recording.nodes):
                self.require_narrower_override(node, live, options.spell("live"))

    def _add(self, override: Override) -> None:
        option, selector = self._options.spell("override"), override.selector
        for node in selector.require(self._recording.nodes, option):
            if node.kind in EXECUTING_KINDS and (node.parent_id is None or self._recording.foreign):
                raise InvalidOptionError(
                    f"{option} names {node.title}, which always runs. Name a call inside it."
                )
            first = self.overridden.setdefault(node.id, override)
            if first is not override and narrowness(first.selector) == narrowness(selector):
                raise InvalidOptionError(
                    f"{option} gives {node.title} two values, as {first.selector} and as "
                    f"{selector}. Keep one."
                )

    def require_narrower_override(self, node: Node, rival: Selector | None, option: str) -> None:
        """An override makes an exception to a wider selector. Anything else is a contradiction."""
        override = self.overridden.get(node.id)
        if override and rival and narrowness(rival) >= narrowness(override.selector):
            raise InvalidOptionError(
                f"{option} and {self._options.spell('override')} both name {node.title}. "
                "Keep one of them, or give the override the narrower selector."
            )

    def override_for(self, expected: Node | None, kind: str, name: str) -> Override | None:
        """`expected` is the recorded node in whose place the call stands, if there is one."""
        if expected is not None and expected.id in self.overridden:
            return self.overridden[expected.id]
        uncounted = (each for each in self._overrides if each.selector.ordinal is None)
        return next((each for each in uncounted if each.selector.covers(kind, name)), None)

    def falls_back(self, expected: Node | None, kind: str, name: str) -> bool:
        """Whether a call that matches nothing is to execute."""
        found = [each for each in self._fallback if not each.ordinal and each.covers(kind, name)]
        self._fell_back.update(found)
        return bool(found) or (expected is not None and expected.id in self._fallback_ids)

    def notes(self) -> Iterator[str]:
        for each in self._fallback:
            if each not in self._fell_back and not each.pick(self._recording.nodes):
                yield f"The fallback selector {each} matched no recorded node and no call."


def narrowness(selector: Selector) -> int:
    return 2 if selector.ordinal else 1 if selector.name else 0
