"""An incremental decoder for HTTP's chunked transfer coding."""

from __future__ import annotations


class Unchunker:
    def __init__(self) -> None:
        self.left = 0
        """How many bytes of the current chunk have yet to arrive."""
        self.ended = False
        """Whether the last chunk, which is empty, has arrived."""
        self.complete = False
        """Whether the trailers and the blank line after the last chunk have arrived too."""
        self._line = b""

    def feed(self, data: bytes) -> bytes:
        """Decode more bytes and return their content. Raise `ValueError` for a bad chunk size."""
        content, place = [], 0
        while place < len(data):
            if self.left:
                content.append(piece := data[place : place + self.left])
                self.left -= len(piece)
            else:
                piece = data[place : data.find(b"\n", place) + 1 or len(data)]
                self._line += piece
                if piece.endswith(b"\n"):
                    self._take_line()
            place += len(piece)
        return b"".join(content)

    def _take_line(self) -> None:
        line, self._line = self._line.strip(), b""
        if self.ended:
            self.complete = self.complete or not line
        elif line:
            if (size := int(line.partition(b";")[0], 16)) < 0:
                raise ValueError("a chunk's size is negative")
            self.left, self.ended = size, not size
