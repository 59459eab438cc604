"""Joins the strings that a stream delivers in small pieces, or deltas."""

import binascii

from playhead.dialects.fields import Object, as_text


class DeltaBuffer:
    """Buffers text to append to fields of dicts, since `+=` for each piece is quadratic."""

    def __init__(self) -> None:
        self._fields: dict[tuple[int, str], tuple[Object, list[str]]] = {}

    def add(self, target: Object, key: str, piece: object) -> None:
        if piece and isinstance(piece, str):
            self._fields.setdefault((id(target), key), (target, []))[1].append(piece)

    def join(self) -> None:
        """Append the buffered text to each field. Call it once, at the end of the stream."""
        for (_, key), (target, pieces) in self._fields.items():
            target[key] = as_text(target.get(key)) + "".join(pieces)


def join_base64(pieces: list[str]) -> str:
    """Join separately encoded base64 pieces into one text, stopping at an invalid piece."""
    data = bytearray()
    for piece in pieces:
        try:
            data += binascii.a2b_base64(piece)
        except ValueError:
            break
    return binascii.b2a_base64(data, newline=False).decode()
