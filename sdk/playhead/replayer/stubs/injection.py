"""Puts overrides and faults in place of recorded answers, and keeps those answers for a retry."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace

from playhead.boundary.scope import Call
from playhead.envelope.node import Node, Source
from playhead.envelope.selectors import selector_prefix
from playhead.recorder.open_node import OpenNode
from playhead.replayer import faults
from playhead.replayer.matching import queries
from playhead.replayer.matching.call_matcher import Choice
from playhead.replayer.matching.context import MatchContext
from playhead.replayer.options import InvalidOptionError
from playhead.replayer.scheduler.schedule import Schedule
from playhead_exporter.redact import Redactor


class Injector:
    """Applies `override=` and `faults=` to the calls of one replay. Use it under the run's lock."""

    def __init__(self, context: MatchContext, schedule: Schedule) -> None:
        self._recording, self._options = context.recording, context.options
        self._plan, self._index, self._schedule = context.plan, context.index, schedule
        self._nodes = {node.id: node for node in context.recording.nodes}
        self.injected: list[str] = []
        """The faults that have been served, each as `KIND@SELECTOR`."""
        self._used_overrides: set[str] = set()
        self._awaiting_retry: set[str] = set()
        self._pending: defaultdict[str, deque[faults.Fault]] = defaultdict(deque)
        for fault in map(faults.parse, self._options.faults):
            targets = fault.targets(self._recording.nodes)
            for node in targets:
                self._plan.check_conflict(node, fault.selector, self._options.spell("faults"))
            # Prefer the selected calls that will be made to those inside a stub, which will not.
            for node in [node for node in targets if not self._is_inside_stub(node)] or targets:
                if node.id not in self._plan.overridden:
                    self._pending[node.id].append(fault)

    def _is_inside_stub(self, node: Node) -> bool:
        while node.parent_id is not None:
            node = self._nodes[node.parent_id]
            has_stub = node.kind in ("tool", "retrieval") or not self._recording.foreign
            if has_stub and not self._plan.executes(node):
                return True
        return False

    def apply(self, choice: Choice, call: Call, redactor: Redactor) -> Choice:
        """Return `choice` with `substitute` set, if the call has an override or a fault.

        Raises `InvalidOptionError` if the override or fault cannot be served to this call.
        """
        recorded, captured = choice.recorded, choice.call
        has_fault = recorded is not None and bool(self._pending.get(recorded.id))
        if choice.source != "override" and not has_fault:
            return choice
        self._schedule.has_injections = True
        try:
            return (self._with_fault if has_fault else self._with_override)(choice, call, redactor)
        except Exception as error:  # The user's value, or the user's own fault, may raise anything.
            title = recorded.title if recorded else selector_prefix(captured.kind, captured.name)
            option = self._options.spell("faults" if has_fault else "override")
            why = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
            raise InvalidOptionError(f"{option} cannot be applied to {title}. {why}") from error

    def _with_override(self, choice: Choice, call: Call, redactor: Redactor) -> Choice:
        from playhead.replayer.stubs import overrides  # It loads the writers of every dialect.

        example, kind, name = choice.recorded, choice.call.kind, choice.call.name
        override = self._plan.override_for(example, kind, name)
        assert override is not None
        self._used_overrides.add(str(override.selector))
        if self._recording.foreign:
            example = None
        elif example is None:
            namesakes = (n for n in self._nodes.values() if (n.kind, n.name) == (kind, name))
            example = next(namesakes, None)
        substitute = overrides.substitute(override.value, call, choice.call, example, redactor)
        if substitute.node.failed and choice.recorded is not None:
            self._index.reusable[choice.recorded.id] = choice.recorded  # A retry fails too.
        return choice._replace(substitute=substitute)

    def _with_fault(self, choice: Choice, call: Call, redactor: Redactor) -> Choice:
        recorded = choice.recorded
        assert recorded is not None
        fault = self._pending[recorded.id].popleft()
        substitute = fault.inject(recorded, call, choice.call.data)
        self.injected.append(f"{str(fault).partition('@')[0]}@{recorded.selector}")
        if substitute.is_recorded:
            # Later calls overtake a delayed one, and its caller may ask again while it still waits.
            self._schedule.drop(recorded)
            self._index.reusable[recorded.id] = self._nodes[recorded.id]
            source: Source = "live" if choice.source == "live" else "fault"
            return choice._replace(source=source, substitute=substitute)
        # A client's error may hold the request's URL, with its credentials.
        node = substitute.node
        output = node.output_data if node.shape == "exchange" else redactor.data(node.output_data)
        node = replace(node, error_data=redactor.data(node.error_data), output_data=output)
        return choice._replace(source="fault", substitute=substitute._replace(node=node))

    def on_admitted(self, choice: Choice) -> None:
        """Keep the recorded answer of a call for a retry, if the call gets a fault instead."""
        assert choice.recorded is not None
        if choice.is_faulted:
            self._keep_for_retry(choice.recorded)
        else:
            self._awaiting_retry.discard(choice.recorded.id)

    def on_ended(self, choice: Choice, node: OpenNode, ended: Node) -> None:
        """When a node ends, make the recorded answers that its retry needs available again."""
        if (recorded := choice.recorded) is None:
            return
        below = list(self._recording.subtree(self._nodes[recorded.id]))
        for each in below:
            self._schedule.drop(each)
        if choice.substitute is not None and choice.substitute.is_recorded:
            self._index.reusable.pop(recorded.id, None)
            if ended.state in ("cancelled", "closed") and not node.chunk_marks:
                self._keep_for_retry(recorded)
        elif node.stub is None and node.parent and any(n.id in self._awaiting_retry for n in below):
            # The agent may try this whole step again, and then makes its other calls again too.
            for each in [each for each in below if each.id in self._index.used]:
                if ended.failed:
                    self._index.mark_unused(each)
                    self._index.used_earlier.add(each.id)
                else:
                    self._index.reusable[each.id] = each

    def _keep_for_retry(self, recorded: Node) -> None:
        self._awaiting_retry.add(recorded.id)
        for each in self._recording.subtree(self._nodes[recorded.id]):
            self._index.mark_unused(each)
        if recorded.kind == "db":  # A failed transaction is tried again from its beginning.
            siblings = self._index.children(self._nodes.get(recorded.parent_id or ""))
            for each in queries.transaction_before(recorded, siblings):
                if each.id in self._index.used:
                    self._index.reusable[each.id] = each

    def notes(self) -> Iterator[str]:
        """Yield a sentence for each fault and override that was never served."""
        for node_id, pending in self._pending.items():
            for kind in dict.fromkeys(str(fault).partition("@")[0] for fault in pending):
                where = self._nodes[node_id].selector
                yield f"The fault {kind}@{where} was not injected: no call was left for it."
        for selector in dict.fromkeys(str(x.selector) for x in self._plan.overridden.values()):
            if selector not in self._used_overrides:
                yield f"The override of {selector} was not used: the call was never made."
