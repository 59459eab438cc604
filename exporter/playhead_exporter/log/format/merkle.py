"""The Merkle tree of RFC 6962, section 2.1. Nothing here does I/O."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

EMPTY_ROOT = sha256().digest()

# Maps (level, index) to the hash of the 2**level leaves that start at index * 2**level.
Subtrees = Callable[[int, int], bytes]


def hash_leaf(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def hash_children(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier(NamedTuple):
    """The right edge of a Merkle tree, which is all that appending needs.

    `hashes` has the root of each maximal complete subtree, largest first. `size` counts the leaves.
    """

    size: int = 0
    hashes: tuple[bytes, ...] = ()

    @classmethod
    def of(cls, size: int, subtrees: Subtrees) -> "Frontier":
        return cls(size, tuple(subtrees(*place) for place in cls.places(size)))

    @staticmethod
    def places(size: int) -> list[tuple[int, int]]:
        """Return the (level, index) of each subtree in the frontier of a tree of `size` leaves."""
        levels = [level for level in reversed(range(size.bit_length())) if size >> level & 1]
        return [(level, (size >> level) - 1) for level in levels]

    def append(self, leaf_hash: bytes) -> tuple["Frontier", list[bytes]]:
        """Return the new frontier, and the hashes of the subtrees that the leaf completes."""
        size, hashes = self
        kept, completed = len(hashes), [leaf_hash]
        while size & 1:
            size, kept = size >> 1, kept - 1
            completed.append(hash_children(hashes[kept], completed[-1]))
        return Frontier(self.size + 1, (*hashes[:kept], completed[-1])), completed

    def root(self) -> bytes:
        root = self.hashes[-1] if self.hashes else EMPTY_ROOT
        for left in reversed(self.hashes[:-1]):
            root = hash_children(left, root)
        return root


def prove_inclusion(index: int, size: int, subtrees: Subtrees) -> list[bytes]:
    """Return a leaf's inclusion proof (RFC 6962's audit path), from the leaf upwards."""
    path, start, end = [], 0, size
    while end - start > 1:
        middle = _split(start, end)
        if index < middle:
            path.append(_hash_range(middle, end, subtrees))
            end = middle
        else:
            path.append(_hash_range(start, middle, subtrees))
            start = middle
    return path[::-1]


def check_inclusion(
    index: int, size: int, leaf_hash: bytes, proof: Sequence[bytes], root: bytes
) -> bool:
    """Whether `proof` shows that the leaf is in the tree with this root (RFC 9162, 2.1.3.2)."""
    if not 0 <= index < size or len(leaf_hash) != len(EMPTY_ROOT):
        return False
    sides = _siblings_on_left(index, size - 1)
    if len(sides) != len(proof):
        return False
    node = leaf_hash
    for on_left, sibling in zip(sides, proof, strict=True):
        node = hash_children(sibling, node) if on_left else hash_children(node, sibling)
    return node == root


def subtrees_in_proof(
    index: int, size: int, leaf_hash: bytes, proof: Sequence[bytes]
) -> dict[tuple[int, int], bytes]:
    """Return the hashes of complete subtrees that a checked proof reveals, by (level, index)."""
    splits, start, end = [], 0, size
    while end - start > 1:
        splits.append((start, middle := _split(start, end), end))
        start, end = (start, middle) if index < middle else (middle, end)
    ranges, node = {(index, index + 1): leaf_hash}, leaf_hash
    for (start, middle, end), sibling in zip(reversed(splits), proof, strict=True):
        left, right = (node, sibling) if index < middle else (sibling, node)
        node = hash_children(left, right)
        ranges |= {(start, middle): left, (middle, end): right, (start, end): node}
    return {
        (level := (end - start).bit_length() - 1, start >> level): digest
        for (start, end), digest in ranges.items()
        if (end - start).bit_count() == 1
    }


def check_leaves(
    leaf_hashes: Mapping[int, bytes], size: int, subtrees: Subtrees, root: bytes
) -> bool:
    """Whether all these leaves are in the tree with this root. Shared nodes are hashed once."""
    indexes = sorted(leaf_hashes)

    def climb(start: int, end: int, first: int, last: int) -> bytes:
        if first == last:
            return _hash_range(start, end, subtrees)
        if end - start == 1:
            return leaf_hashes[start]
        middle = _split(start, end)
        cut = bisect_left(indexes, middle, first, last)
        return hash_children(climb(start, middle, first, cut), climb(middle, end, cut, last))

    if not indexes or indexes[0] < 0 or indexes[-1] >= size:
        return False
    return climb(0, size, 0, len(indexes)) == root


def _siblings_on_left(index: int, last: int) -> list[bool]:
    sides = []
    while last:
        # The last node of a level has no sibling to its right, and moves up as it is.
        if index & 1 or index < last:
            sides.append(bool(index & 1))
        index, last = index >> 1, last >> 1
    return sides


def _split(start: int, end: int) -> int:
    return start + (1 << ((end - start - 1).bit_length() - 1))


def _hash_range(start: int, end: int, subtrees: Subtrees) -> bytes:
    level = (end - start).bit_length() - 1
    if end - start == 1 << level:
        return subtrees(level, start >> level)
    middle = _split(start, end)
    return hash_children(subtrees(level, start >> level), _hash_range(middle, end, subtrees))
