"""Strings that a stream delivers a few characters at a time."""

import binascii

from playhead.dialects.fields import Object, as_text


class Pieces:
    """Collects additions to objects' fields, since `+=` on each would take quadratic time."""

    def __init__(self) -> None:
        self._fields: dict[tuple[int, str], tuple[Object, list[str]]] = {}

    def add(self, target: Object, key: str, piece: object) -> None:
        if piece and isinstance(piece, str):
            self._fields.setdefault((id(target), key), (target, []))[1].append(piece)

    def join(self) -> None:
        """Append what was collected to the fields."""
        for (_, key), (target, pieces) in self._fields.items():
            target[key] = as_text(target.get(key)) + "".join(pieces)
        self._fields.clear()


def join_base64(pieces: list[str]) -> str:
    """Join pieces that were each encoded, and so padded, alone. Stop at one that is damaged."""
    data = bytearray()
    for piece in pieces:
        try:
            data += binascii.a2b_base64(piece)
        except ValueError:
            break
    return binascii.b2a_base64(data, newline=False).decode()
