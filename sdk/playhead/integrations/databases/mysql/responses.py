"""A response that the driver is reading: one that is being recorded, or one that is served.

An unbuffered cursor and `nextset` read it long after the statement returned. Its node counts as
answered by then, and stays open to collect what they read.
"""

from __future__ import annotations

from collections import deque
from functools import partial

from playhead.boundary.database import MAX_RESULT_BYTES, QueryResult
from playhead.boundary.scope import CallScope, active_node
from playhead.integrations.databases.mysql import packets
from playhead.integrations.databases.mysql.packets import GAP


class RecordedResponse:
    def __init__(self, node: CallScope, reader: CallScope, encoding: str) -> None:
        self.node, self._reader, self._encoding = node, reader, encoding
        self._packets: list[bytes] = []
        self._size = 0
        self.is_open = True

    def add(self, packet: bytes, *, is_skipped: bool) -> None:
        """Keep a packet. `is_skipped` says that the driver is throwing the rows away."""
        if is_skipped and not (packets.is_eof(packet) or packets.is_error(packet)):
            packet = GAP
        self._size += len(packet)
        if self._size <= MAX_RESULT_BYTES and (packet or self._packets[-1:] != [GAP]):
            self._packets.append(packet)

    def check_reader(self) -> None:
        """End the node if a call that a replay stubs reads on: the replay would lose its place."""
        reader = active_node()
        if reader is not None and reader is not self._reader and not reader.executes:
            self._reader.unsupported(
                "a PyMySQL cursor that is opened outside the tool that reads it"
            )
            self.cut_off()

    def result(self) -> QueryResult:
        self.is_open, self.node.at_run_end = False, None
        return QueryResult(self._size, partial(packets.to_stored, self._packets, self._encoding))

    def cut_off(self) -> None:
        """End the node, although the program has not read the whole response."""
        if self.is_open:
            self._packets.append(GAP)
            self.node.returned(self.result())


class ServedResponse:
    def __init__(self, served: list[bytes]) -> None:
        self._packets = deque(served)

    def next(self, *, is_skipped: bool) -> bytes:
        """Return the next packet, or `GAP` if the recorded program did not read that far."""
        while is_skipped and self._packets and not self._packets[0]:
            self._packets.popleft()
        return self._packets.popleft() if self._packets and self._packets[0] else GAP
