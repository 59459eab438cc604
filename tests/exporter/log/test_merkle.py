import pytest

from playhead_exporter.log.format import merkle
from tests.exporter.log import consistency
from tests.exporter.log.independent_verifier import root_of

LEAVES = [merkle.hash_leaf(bytes([number])) for number in range(20)]
WRONG = bytes(32)
pytestmark = pytest.mark.parametrize("size", range(1, len(LEAVES) + 1))


def subtrees(level, index):
    return root_of(LEAVES[index << level : (index + 1) << level])


def spoiled(proof):
    yield [*proof, WRONG]
    for place in range(len(proof)):
        yield [*proof[:place], WRONG, *proof[place + 1 :]]
        yield [*proof[:place], *proof[place + 1 :]]


def test_every_leaf_is_proven_and_no_spoiled_proof_holds(size):
    root = merkle.Frontier.of(size, subtrees).root()
    assert root == root_of(LEAVES[:size])
    for index, leaf in enumerate(LEAVES[:size]):
        proof = merkle.prove_inclusion(index, size, subtrees)
        assert merkle.check_inclusion(index, size, leaf, proof, root)
        assert not any(merkle.check_inclusion(index, size, leaf, p, root) for p in spoiled(proof))


def test_every_earlier_tree_is_proven_and_no_spoiled_proof_holds(size):
    for old in range(1, size + 1):
        roots = root_of(LEAVES[:old]), root_of(LEAVES[:size])
        proof = consistency.prove_consistency(old, size, subtrees)
        assert consistency.check_consistency(old, size, proof, *roots)
        assert not any(consistency.check_consistency(old, size, p, *roots) for p in spoiled(proof))


def test_leaves_checked_together_hold_only_if_each_is_in_the_tree(size):
    root = root_of(LEAVES[:size])
    some = {index: LEAVES[index] for index in range(0, size, 3)}
    assert merkle.check_leaves(some, size, subtrees, root)
    for index in range(-1, size + 1):
        assert not merkle.check_leaves(some | {index: WRONG}, size, subtrees, root)
