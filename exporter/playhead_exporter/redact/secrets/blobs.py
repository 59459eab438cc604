"""Shortens long stretches of base64, so that an image is scanned once, not once per pattern."""

from collections.abc import Callable, Iterator

from playhead_exporter.redact.edits import position_map

_SHORTEST_BLOB = 1024
_BLOB = b"a" * _SHORTEST_BLOB
# Enough stays at each end to recognise a long token. Its match then includes the removed middle.
_KEPT = 256
_BLOB_CHARACTERS = bytes(
    ord("a") if chr(code).isalnum() or chr(code) in "+/_-" else ord(" ") for code in range(256)
)


def without_blobs(text: str) -> tuple[str, Callable[[int], int]]:
    """Cut the middle out of long base64 strings. Also return a map to the original positions."""
    if len(text) < _SHORTEST_BLOB:
        return text, int
    kept: list[str] = []
    cuts, removed = [0], [0]
    position = 0
    mask = text.encode("ascii", "replace").translate(_BLOB_CHARACTERS)
    for start, end in long_words(mask, _BLOB):
        kept.append(text[position : start + _KEPT])
        position = end - _KEPT
        cuts.append(cuts[-1] + len(kept[-1]))
        removed.append(position - cuts[-1])
    return "".join(kept) + text[position:], position_map(cuts, removed)


def long_words(mask: bytes, shortest: bytes) -> Iterator[tuple[int, int]]:
    """Yield (start, end) of each word at least as long as `shortest`. Both use `a` for a letter."""
    end = 0
    while (start := mask.find(shortest, end)) >= 0:
        end = mask.find(b" ", start)
        end = len(mask) if end < 0 else end
        yield start, end
