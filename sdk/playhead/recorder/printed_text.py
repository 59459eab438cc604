"""Collects what the nodes of a run print to standard output."""

from __future__ import annotations

from dataclasses import dataclass, field

from playhead.envelope.node import Printed
from playhead_exporter.redact import Redactor

MAX_BYTES = 16 << 20
"""The most output that one run stores. Later output is dropped, and so not compared."""
CUT = "\n[the rest was not recorded]\n"


@dataclass(slots=True)
class Piece:
    """Output that one node printed without interruption. The fields are those of `Printed`."""

    order: int
    place: int
    lane: str
    how: str
    data: bytearray = field(default_factory=bytearray)


class PrintedText:
    """Orders the output of one run. Use it under the run's lock."""

    def __init__(self) -> None:
        self._last: Piece | None = None
        self._size = 0

    def add(self, pieces: list[Piece], place: int, lane: str, data: bytes, how: str) -> None:
        """Add output to a node's `pieces`. It extends the last one, unless another node printed."""
        if self._size > MAX_BYTES:
            return
        self._size += len(data)
        last = self._last
        goes_on = (
            last and pieces and pieces[-1] is last and (last.place, last.lane) == (place, lane)
        )
        if last is None or not goes_on or (last.how == "direct") != (how == "direct"):
            if not (data or pieces):
                return
            last = self._last = Piece(last.order + 1 if last else 0, place, lane, how)
            pieces.append(last)
        last.how = how
        last.data += CUT.encode() if self._size > MAX_BYTES else data


def redacted(pieces: list[Piece], redactor: Redactor) -> tuple[Printed, ...]:
    texts = redactor.events([each.data.decode("utf-8", "surrogateescape") for each in pieces])
    return tuple(
        Printed(each.order, each.place, each.lane, text, each.how)  # type: ignore[arg-type]
        for each, text in zip(pieces, texts, strict=True)
    )
