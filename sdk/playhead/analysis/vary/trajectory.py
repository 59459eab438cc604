"""Reduces a run to its outcome and its *tool path*, the sequence of tools that it called."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import playhead_semconv as semconv
from playhead.analysis import conversation
from playhead.analysis.diff import noise
from playhead.analysis.links.tool_calls import ModelTurn, ended, started, tool_key
from playhead.envelope import digest, values
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording
from playhead.envelope.statements import WRITE_VERBS, statement_of, verb_in
from playhead.envelope.values import Json
from playhead.replayer.matching import live_model_ids
from playhead.replayer.matching.ignore import IgnoreRules

PATH_KINDS = ("tool", "retrieval", "http", "process", "db")


class PathCall(NamedTuple):
    """One call of a tool path. `key` is a hash of its kind, name and input."""

    node: Node
    key: bytes
    agent: str
    """The id of the agent that made it."""


@dataclass(frozen=True)
class Trajectory:
    """A run's tool calls and outcome, without generated ids, for comparison with another run's."""

    run: Recording
    ignoring: IgnoreRules
    recorded: Mapping[str, Node]
    """The nodes of the original recording, by selector, which the ignore rules refer to."""

    @cached_property
    def calls(self) -> list[PathCall]:
        """The run's calls of `PATH_KINDS`, in order, without nested ones."""
        found, agents = [], {self.run.root.id: self.run.root.id}
        for node in self.run.nodes:
            if (agent := agents.get(node.parent_id or node.id)) is None:
                continue
            if node.kind in EXECUTING_KINDS:
                agents[node.id] = node.id if node.kind == "agent" else agent
            elif node.kind in PATH_KINDS and not self._is_ignored(node):
                own = self._original(node)
                given = self.ignoring.input(node.input_data, node.kind, node.name, own)
                if node.kind == "db" and verb_in(node.name) in WRITE_VERBS:
                    given = statement_of(node)  # It may store the answer, which is the outcome.
                hash = digest.fingerprint([node.kind, node.name, self._masked(given)]).hash
                found.append(PathCall(node, hash, agent))
        return found

    @cached_property
    def outcome(self) -> bytes:
        """A hash of the run's result or error, and of the checks that failed."""
        root = self.run.root
        results = [self._result(node) for node in (root, *self._answer_nodes(root))]
        return digest.fingerprint([self._masked(results), self._failed_checks]).hash

    @property
    def failed(self) -> bool:
        return self.run.status == "error" or bool(self._failed_checks)

    def path_differs(self, recorded: Trajectory, *, whole: bool) -> bool:
        """Return whether the runs' tool calls differ. Missing calls count only if `whole`."""
        made, known = (Counter(call.key for call in each.calls) for each in (self, recorded))
        return bool(made - known or (whole and known - made)) or self._is_reordered(recorded)

    def asks_for_more(self, recorded: Trajectory) -> bool:
        """Return whether a model requested a call that was not recorded, even if it never ran.

        Tools that the recording requested but never ran do not count: frameworks use those to
        receive a structured answer.
        """
        ran = {tool_key(call.node.name) for call in recorded.calls}
        never_run = {name for name, _ in recorded._requests} - ran
        return any(name not in never_run for name, _ in self._requests - recorded._requests)

    @cached_property
    def _requests(self) -> Counter[tuple[str, str]]:
        turns = map(ModelTurn.of, conversation.model_calls(self.run))
        return Counter(x.signature for turn in turns for x in turn.requests if not x.by_provider)

    def _is_reordered(self, recorded: Trajectory) -> bool:
        """Return whether one agent's calls changed order, other than within one model reply."""
        replies = sorted(map(ended, conversation.model_calls(recorded.run)))
        places: defaultdict[bytes, deque[PathCall]] = defaultdict(deque)
        for call in recorded.calls:
            places[call.key].append(call)
        reached: dict[str, int] = {}
        for call in self.calls:
            before = places[call.key].popleft()
            turn = bisect_left(replies, started(before.node))
            if turn < reached.get(before.agent, 0):
                return True
            reached[before.agent] = turn
        return False

    def _answer_nodes(self, root: Node) -> Iterator[Node]:
        """Yield the nodes that hold the answer, if the root is a command or returned nothing."""
        if root.output_data is not None and root.attributes.get(semconv.RUN_ROOT) != "command":
            return
        agents = [node for node in self.run.children(root) if node.kind == "agent"]
        answering = [node for node in agents if node.output_data is not None]
        yield from answering or conversation.model_calls(self.run)[-1:]

    def _result(self, node: Node) -> Json:
        if node.kind == "llm" and (messages := conversation.reply(node).messages):
            return messages
        parts = self.ignoring.outcome(node, self._original(node))
        return {name: each for name, each in parts.items() if name not in ("notes", "checks")}

    @cached_property
    def _failed_checks(self) -> list[str]:
        return sorted({name for node in self.run.nodes for name, ok in node.checks if not ok})

    def _is_ignored(self, node: Node) -> bool:
        own = self._original(node)
        is_named = own is not None and own.id in self.ignoring.ignored_ids
        return is_named or self.ignoring.covers(node.kind, node.name)

    def _original(self, node: Node) -> Node | None:
        return self.recorded.get(node.selector)

    def _masked(self, data: Json) -> Json:
        return self._scrubber(values.comparable(data))

    @cached_property
    def _scrubber(self) -> noise.Scrubber:
        ids: list[str] = []
        for node in self.run.nodes:
            if node.kind == "llm" or semconv.DIALECT in node.attributes:
                reply = node.output if node.shape == "exchange" else values.plain(node.output_data)
                ids += chain(
                    noise.id_placeholders(reply, ()), *live_model_ids.ids_in_reply(node).values()
                )
        return noise.Scrubber(dict.fromkeys(ids, noise.ID))
