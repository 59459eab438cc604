"""Selectors name the nodes of a run: `llm`, `llm#3`, `tool:refund`, `tool:refund#2`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from playhead.envelope.node import KINDS, Node
from playhead_exporter.errors import PlayheadError

_SELECTOR = re.compile(r"(?P<kind>[a-z]+)(?::(?P<name>.+?))?(?:#(?P<ordinal>[0-9]{1,9}))?", re.S)

# These are numbered by kind alone: `llm#2`, not `llm:chat#2`.
_COUNTED_BY_KIND = frozenset({"llm", "http", "db"})


class InvalidSelectorError(PlayheadError, ValueError):
    """A selector is malformed, or names no node."""


@dataclass(frozen=True)
class Selector:
    kind: str
    name: str | None = None
    ordinal: int | None = None

    @classmethod
    def parse(cls, text: str) -> Selector:
        found = _SELECTOR.fullmatch(text.strip()) if isinstance(text, str) else None
        if found is None or found["kind"] not in KINDS or int(found["ordinal"] or 1) < 1:
            raise InvalidSelectorError(
                f"{text!r} is not a selector. Write KIND, KIND:NAME, KIND#N or KIND:NAME#N, as in "
                f"tool:refund#2. N counts from 1, and the kinds are {', '.join(KINDS)}."
            )
        return cls(found["kind"], found["name"], int(found["ordinal"] or 0) or None)

    def covers(self, kind: str, name: str) -> bool:
        """Return whether a call has this selector's kind and name, ignoring the ordinal."""
        return kind == self.kind and self.name in (None, name)

    def pick(self, nodes: Iterable[Node]) -> list[Node]:
        """Return the nodes that match. `nodes` must be all of a run's, in order of starting."""
        found = [node for node in nodes if self.covers(node.kind, node.name)]
        return found if self.ordinal is None else found[self.ordinal - 1 : self.ordinal]

    def require(self, nodes: Sequence[Node], option: str) -> list[Node]:
        """Like `pick`, but raise if nothing matches, naming the `option` that gave the selector."""
        if found := self.pick(nodes):
            return found
        counts = Counter(node.selector.rpartition("#")[0] for node in nodes)
        known = ", ".join(f"{name} ({count})" for name, count in list(counts.items())[:30])
        raise InvalidSelectorError(
            f"The selector {str(self)!r} of {option} matches no node in the recording. "
            f"Use one of these: {known}."
        )

    def __str__(self) -> str:
        name = "" if self.name is None else f":{self.name}"
        return self.kind + name + ("" if self.ordinal is None else f"#{self.ordinal}")


def selector_prefix(kind: str, name: str) -> str:
    """Return a call's selector without the number: `tool:refund`, or just `llm`, for some."""
    return kind if kind in _COUNTED_BY_KIND else f"{kind}:{name}"


def with_selectors(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yield a copy of each node with its unique selector set."""
    counts: Counter[str] = Counter()
    for node in nodes:
        prefix = selector_prefix(node.kind, node.name)
        counts[prefix] += 1
        yield replace(node, selector=f"{prefix}#{counts[prefix]}")
