"""A replay's block stands for a recorded `run()`, and so may a `run()` inside it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from playhead.boundary.scope import Call
from playhead.replay.aligning import outline

if TYPE_CHECKING:
    from playhead.replay.replayer import Replayer


class BlockRoot:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._free = replayer, replayer.root_form == "block"

    def is_entered_by(self, call: Call) -> bool:
        """Whether this is the recorded `run()`, inside a block that already stands for it."""
        replayer, root = self._replayer, self._replayer.recording.root
        if not self._free or call.tags is None:
            return False
        if outline(name := replayer.run.redactor.text(call.name)) != outline(root.name):
            return False
        if any(
            (node.kind, node.name, node.input_data) == ("agent", root.name, {})
            for node in replayer.matcher.siblings(root)
        ):
            return False
        bindings = replayer.privacy.bindings
        proposal = bindings.by_place(root.name, name)
        if bindings.applied(name, proposal) != root.name:
            return False
        bindings.bind(proposal, root, "name")
        self._free = False
        if len(replayer.matcher.used) == 1:
            replayer.entropy.rewind()  # What the block read before the run was not recorded.
        return True
