"""Puts overrides and faults in place of recorded answers, and keeps those answers for a retry."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from playhead.boundary.scope import Call
from playhead.envelope.node import Node, Source
from playhead.envelope.selectors import series
from playhead.replayer.matching.policy import Choice, Substitute
from playhead.replayer.options import InvalidOptionError

if TYPE_CHECKING:
    from playhead.replayer.faults import Fault
    from playhead.replayer.node import ReplayedNode
    from playhead.replayer.replayer import Replayer


class Substituter:
    """Call it under the run's lock."""

    def __init__(self, replayer: Replayer) -> None:
        self._replayer, options = replayer, replayer.options
        self._nodes = {node.id: node for node in replayer.recording.nodes}
        self.injected: list[str] = []
        self.given_back: set[str] = set()
        """The recorded nodes that were called inside a step that a fault then broke off."""
        self._reached: set[str] = set()
        self._owed: set[str] = set()
        self._pending: defaultdict[str, deque[Fault]] = defaultdict(deque)
        if options.faults:
            self._take_faults()

    def _take_faults(self) -> None:
        from playhead.replayer import faults

        replayer = self._replayer
        options, plan = replayer.options, replayer.plan
        for fault in map(faults.parse, options.faults):
            targets = fault.targets(replayer.recording.nodes)
            for node in targets:
                plan.require_narrower_override(node, fault.selector, options.spell("faults"))
            # A wide selector means the calls that are made, and not those inside their stubs.
            for node in [node for node in targets if self._is_made(node)] or targets:
                if node.id not in plan.overridden:
                    self._pending[node.id].append(fault)

    def _is_made(self, node: Node) -> bool:
        replayer = self._replayer
        while node.parent_id is not None:
            node = self._nodes[node.parent_id]
            stubbed = node.kind in ("tool", "retrieval") or not replayer.recording.foreign
            if stubbed and not replayer.chooser.executes(node):
                return False
        return True

    def substituted(self, choice: Choice, call: Call) -> Choice:
        """Raises `InvalidOptionError` if the value or the fault cannot be served to this call."""
        recorded, captured = choice.recorded, choice.call
        faulted = recorded is not None and bool(self._pending.get(recorded.id))
        if choice.source != "override" and not faulted:
            return choice
        self._replayer.schedule.disturbed = True
        try:
            return self._faulted(choice, call) if faulted else self._overridden(choice, call)
        except Exception as error:  # The user's value, or the user's own fault, may raise anything.
            title = recorded.title if recorded else series(captured.kind, captured.name)
            option = self._replayer.options.spell("faults" if faulted else "override")
            said = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
            raise InvalidOptionError(f"{option} cannot be applied to {title}. {said}") from error

    def _overridden(self, choice: Choice, call: Call) -> Choice:
        from playhead.replayer.stubs.overrides import (
            substitute,  # It brings the writers of every dialect.
        )

        replayer, like, captured = self._replayer, choice.recorded, choice.call
        override = replayer.plan.override_for(like, captured.kind, captured.name)
        assert override is not None
        self._reached.add(str(override.selector))
        if replayer.recording.foreign:
            like = None
        elif like is None:
            namesake = captured.kind, captured.name
            like = next((n for n in self._nodes.values() if (n.kind, n.name) == namesake), None)
        made = substitute(override.value, call, captured, like, replayer.run.redactor)
        if made.node.failed and choice.recorded is not None:
            replayer.matcher.spare[choice.recorded.id] = choice.recorded  # A retry fails alike.
        return choice._replace(substitute=made)

    def _faulted(self, choice: Choice, call: Call) -> Choice:
        recorded = choice.recorded
        assert recorded is not None
        fault = self._pending[recorded.id].popleft()
        injection = fault.inject(recorded, call, choice.call.data)
        self.injected.append(f"{str(fault).partition('@')[0]}@{recorded.selector}")
        made = Substitute(injection.node, injection.error, None, injection.delay, injection.uses_up)
        if not made.is_recorded:
            # A client's error may hold the request's URL, with its credentials.
            clean, node = self._replayer.run.redactor.data, made.node
            output = node.output_data if node.shape == "exchange" else clean(node.output_data)
            node = replace(node, error_data=clean(node.error_data), output_data=output)
            made = made._replace(node=node)
            return choice._replace(source="fault", substitute=made)
        # Those behind it overtake it. Its caller may ask again before it has given up on this one.
        self._replayer.schedule.drop(recorded)
        self._replayer.matcher.spare[recorded.id] = self._nodes[recorded.id]
        source: Source = "live" if choice.source == "live" else "fault"
        return choice._replace(source=source, substitute=made)

    def admitted(self, node: ReplayedNode) -> None:
        if (recorded := node.recorded) is None:
            return
        made = node.choice.substitute
        if node.source == "fault" and made is not None and not made.is_recorded:
            self._keep_for_a_retry(recorded)
        else:
            self._owed.discard(recorded.id)

    def ended(self, node: ReplayedNode, ended: Node) -> None:
        replayer, made = self._replayer, node.choice.substitute
        if (recorded := node.recorded) is None:
            return
        below = list(replayer.recording.subtree(self._nodes[recorded.id]))
        for each in below:
            replayer.schedule.drop(each)
        if made is not None and made.is_recorded:
            replayer.matcher.spare.pop(recorded.id, None)
            if ended.state in ("cancelled", "closed") and not node.chunk_marks:
                self._keep_for_a_retry(recorded)
        elif node.stub is None and node.parent and any(each.id in self._owed for each in below):
            # The agent may try this whole step again, and then makes its other calls again too.
            for each in [each for each in below if each.id in replayer.matcher.used]:
                if ended.failed:
                    replayer.matcher.take_back(each)
                    self.given_back.add(each.id)
                else:
                    replayer.matcher.spare[each.id] = each

    def _keep_for_a_retry(self, recorded: Node) -> None:
        self._owed.add(recorded.id)
        for each in self._replayer.recording.subtree(self._nodes[recorded.id]):
            self._replayer.matcher.take_back(each)

    def notes(self) -> Iterator[str]:
        for node_id, pending in self._pending.items():
            for kind in dict.fromkeys(str(fault).partition("@")[0] for fault in pending):
                where = self._nodes[node_id].selector
                yield f"The fault {kind}@{where} was not injected: no call was left for it."
        overrides = self._replayer.plan.overridden.values()
        for selector in dict.fromkeys(str(each.selector) for each in overrides):
            if selector not in self._reached:
                yield f"The override of {selector} was not used: the call was never made."
