"""Consistency proofs of RFC 6962, built on Playhead's tree. Playhead itself needs none."""

from collections.abc import Sequence

from playhead_exporter.log.format.merkle import (
    Subtrees,
    _hash_range,
    _siblings_on_left,
    _split,
    hash_children,
)


def prove_consistency(old_size: int, size: int, subtrees: Subtrees) -> list[bytes]:
    """The proof of section 2.1.2, for 0 < old_size <= size."""
    path, start, end = [], 0, size
    while old_size < end:
        middle = _split(start, end)
        if old_size <= middle:
            path.append(_hash_range(middle, end, subtrees))
            end = middle
        else:
            path.append(_hash_range(start, middle, subtrees))
            start = middle
    if start:
        path.append(_hash_range(start, end, subtrees))
    return path[::-1]


def check_consistency(
    old_size: int, size: int, proof: Sequence[bytes], old_root: bytes, root: bytes
) -> bool:
    """RFC 9162, section 2.1.4.2. The empty tree is refused: it commits to nothing."""
    if not 0 < old_size <= size:
        return False
    if old_size == size:
        return not proof and old_root == root
    level = (old_size & -old_size).bit_length() - 1
    path = [old_root, *proof] if old_size == 1 << level else proof
    sides = _siblings_on_left((old_size - 1) >> level, (size - 1) >> level)
    if len(path) != len(sides) + 1:
        return False
    old = new = path[0]
    for on_left, sibling in zip(sides, path[1:], strict=True):
        if on_left:
            old, new = hash_children(sibling, old), hash_children(sibling, new)
        else:
            new = hash_children(new, sibling)
    return old == old_root and new == root
