"""`Recording`: the nodes of one run, whether read from a log, a bundle or a span file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import playhead_semconv as semconv
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.envelope.selectors import Selector, with_selectors

Status = Literal["ok", "error", "incomplete"]
Origin = Literal["recorded", "recovered", "derived", "received", "unsealed"]

FOREIGN_ROOT = "trace"
"""The value of the attribute `semconv.RUN_ROOT` in a run that another tracer recorded."""
STARTUP_ROOT = "startup"
"""Its value in a run that holds what a process did outside any request."""


@dataclass(frozen=True, repr=False)
class Recording:
    """One run. `nodes` are in order of starting, and the first is the root."""

    id: str
    nodes: tuple[Node, ...]
    gaps: tuple[str, ...] = ()
    """Why parts of the run are missing."""
    signer: str | None = None
    """The verifier key that signed it. A span file and the result of a replay have none."""
    linked: tuple[Recording, ...] = ()
    """The other runs that a replay of it needs: see `child_runs` and `startup_runs`."""
    origin: Origin | None = None
    """How the run got into its log. It is `unsealed` while part of it is only in a journal."""

    @classmethod
    def of(
        cls, id: str, nodes: Iterable[Node], gaps: Iterable[str] = (), signer: str | None = None
    ) -> Recording:
        """Build a recording from nodes in any order: sort them by start, and assign selectors."""
        ordered = sorted(nodes, key=_starting_order)
        gap = ordered[0].attributes.get(semconv.RUN_GAP)
        reasons = dict.fromkeys([*([gap] if gap else []), *gaps])
        return cls(id, tuple(with_selectors(ordered)), tuple(reasons), signer)

    @property
    def root(self) -> Node:
        return self.nodes[0]

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def status(self) -> Status:
        """How the run ended. It is `incomplete` if it never did, or if some nodes are missing."""
        stated = self.root.attributes.get(semconv.RUN_STATUS)
        whole = self.root.attributes.get(semconv.RUN_NODE_COUNT) == len(self.nodes)
        if not whole or self.unfinished or stated not in ("ok", "error"):
            return "incomplete"
        return "ok" if stated == "ok" else "error"

    @property
    def digest(self) -> str | None:
        """The run digest. A run that is incomplete or has a gap has none."""
        if self.gaps or self.status == "incomplete":
            return None
        return self.root.attributes.get(semconv.RUN_DIGEST)

    @property
    def input(self) -> Any:
        """The root's input: for an agent, its arguments by name."""
        return self.root.input

    @property
    def output(self) -> Any:
        """What the root returned: for a command, its exit status."""
        return self.root.output

    @property
    def error(self) -> BaseException | None:
        """The exception that the root raised, if any."""
        return self.root.error

    @property
    def tags(self) -> dict[str, Any]:
        """The tags by name. A tag that was given several values has a list of them."""
        return dict(values.loads(self.root.attributes.get(semconv.RUN_TAGS, "{}")))

    @property
    def link(self) -> str | None:
        """The id of the run that sent its request or job, that started it, or that it resumes."""
        keys = semconv.RUN_SENDER, semconv.RUN_LINK, semconv.RUN_RESUMES
        return next(filter(None, map(self.root.attributes.get, keys)), None)

    @property
    def form(self) -> str:
        """What the root stands for, such as a `function`, a `command`, a `request` or a `job`."""
        return str(self.root.attributes.get(semconv.RUN_ROOT, "function"))

    @property
    def is_inbound(self) -> bool:
        """Whether it is a request or a job, which a replay hands to the application."""
        return self.form in ("request", "job")

    @property
    def child_runs(self) -> tuple[Recording, ...]:
        """The runs of its child processes, at any depth. A replay serves each from its run."""
        return tuple(run for run in self.linked if semconv.RUN_STARTED_BY in run.root.attributes)

    @property
    def startup_runs(self) -> tuple[Recording, ...]:
        """The runs that hold what its process did outside any request, in order."""
        by_id = {run.id: run for run in self.linked}
        return tuple(
            by_id[x] for x in self.root.attributes.get(semconv.RUN_STARTUP, ()) if x in by_id
        )

    @property
    def derived_from(self) -> str | None:
        """For a derived recording, such as a redacted copy, the id of the run it was made from."""
        return self.root.attributes.get(semconv.RUN_DERIVED_FROM)

    @property
    def format(self) -> int:
        """The recording's format version. Version 1 has no files, variables or child programs."""
        return format_of(self.root)

    @property
    def has_stdout(self) -> bool:
        """Whether standard output was recorded, as it is when a whole command is recorded."""
        return self.format > 1 and self.root.attributes.get(semconv.RUN_ROOT) == "command"

    @property
    def unsupported(self) -> tuple[str, ...]:
        """What the run used that will not replay."""
        return tuple(self.root.attributes.get(semconv.RUN_UNSUPPORTED, ()))

    @property
    def trusted(self) -> bool:
        """Whether the stored command or entry point may be run."""
        return self.root.trusted

    @property
    def foreign(self) -> bool:
        """Whether other instrumentation recorded it. Such a run has no digest."""
        return self.root.attributes.get(semconv.RUN_ROOT) == FOREIGN_ROOT

    @cached_property
    def withheld(self) -> tuple[Node, ...]:
        """The nodes that were exported without their content."""
        return tuple(node for node in self.nodes if semconv.CONTENT_WITHHELD in node.attributes)

    @cached_property
    def redacted_on_receipt(self) -> tuple[str, ...]:
        """The redaction rules that `playhead collect` used, if it redacted any span of this run."""
        stated = (node.attributes.get(semconv.REDACTED) for node in self.nodes)
        lists = (each for each in stated if isinstance(each, list | tuple))
        return tuple(dict.fromkeys(str(rule) for each in lists for rule in each))

    @cached_property
    def unfinished(self) -> tuple[Node, ...]:
        """The nodes that were still running when the recording was cut short."""
        return tuple(node for node in self.nodes if node.state == "open" and not node.late)

    def select(self, selector: str) -> list[Node]:
        """Return the nodes that a selector such as `tool:refund` names, in order of starting."""
        return Selector.parse(selector).pick(self.nodes)

    def children(self, node: Node) -> list[Node]:
        """Return the nodes directly below a node, in order of starting."""
        return list(self._children.get(node.id, ()))

    def subtree(self, node: Node) -> Iterator[Node]:
        """Yield a node and all its descendants, parents first."""
        stack = [node]
        while stack:
            yield (top := stack.pop())
            stack.extend(reversed(self._children.get(top.id, ())))

    @cached_property
    def _children(self) -> Mapping[str | None, list[Node]]:
        children: defaultdict[str | None, list[Node]] = defaultdict(list)
        for node in self.nodes:
            children[node.parent_id].append(node)
        return children

    def __repr__(self) -> str:
        return f"<Recording {self.id[:12]} {self.name!r} {self.status}, {len(self.nodes)} nodes>"


def format_of(root: Node) -> int:
    return int(root.attributes.get(semconv.RUN_FORMAT, 1))


def _starting_order(node: Node) -> tuple[bool, int, int]:
    return node.parent_id is not None, node.start.place if node.start else 0, node.start_ns
