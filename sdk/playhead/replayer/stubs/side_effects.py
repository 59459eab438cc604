"""Repeats the side effects of stubbed calls: what they printed, and the files that they changed."""

from __future__ import annotations

import heapq

from playhead.boundary.scope import inside
from playhead.boundary.system import stdout
from playhead.envelope.node import Mark, Node, Printed
from playhead.envelope.recording import Recording
from playhead.recorder.lock import process_lock
from playhead.recorder.open_node import OpenNode
from playhead.replayer.inputs.recorded_files import RecordedFiles
from playhead.replayer.matching.pseudonym_bindings import PseudonymBindings


class StubEffects:
    """Prints recorded output and changes files, as the stubs reach each point in the run."""

    def __init__(
        self, recording: Recording, files: RecordedFiles, bindings: PseudonymBindings
    ) -> None:
        self._recording, self._files, self._bindings = recording, files, bindings
        self._has_files = any(node.files for node in recording.nodes)
        self._has_output = any(node.printed for node in recording.nodes)
        self._unprinted: list[tuple[Printed, str, OpenNode]] = []

    def begin(self, node: OpenNode, recorded: Node) -> None:
        if not self._has_output:
            return
        # A stubbed child program writes its own output, to wherever that goes now.
        below = list(self._recording.subtree(recorded))[recorded.shape == "process" :]
        with process_lock():
            for each in (piece for inner in below for piece in inner.printed):
                heapq.heappush(self._unprinted, (each, node.id, node))
        if recorded.start is not None:
            self._print_up_to(recorded.start.place + 1)

    def reach(self, mark: Mark | None) -> None:
        """Repeat the prints and file changes that were recorded before the event at `mark`."""
        if mark is not None:
            self._files.reach(mark.place)
            self._print_up_to(mark.place)

    def end(self, recorded: Node) -> None:
        self.reach(recorded.end)
        if self._has_files:
            self._files.apply_changes_of(self._recording.subtree(recorded))

    def _print_up_to(self, place: int) -> None:
        while self._unprinted:
            with process_lock():
                if not self._unprinted or self._unprinted[0][0].place > place:
                    return
                piece, _, node = heapq.heappop(self._unprinted)
            text = self._bindings.restore(piece.text)
            with inside(node):
                stdout.write_recorded(text.encode("utf-8", "surrogateescape"), piece.how)
