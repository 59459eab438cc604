"""Seeded properties of the tree and of the bundle reader."""

import functools
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import read_bundle, verify
from playhead_exporter.log.format import merkle
from tests.exporter.log import consistency
from tests.exporter.log.forging import STRANGERS_KEY, Parts, repack, unpacked
from tests.exporter.log.independent_verifier import root_of, verify_bundle
from tests.exporter.log.making import node, run_id

seeded = settings(
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

LEAVES = [merkle.hash_leaf(number.to_bytes(2)) for number in range(1100)]
SIZES = st.integers(1, len(LEAVES))


@functools.cache
def subtrees(level, index):
    return root_of(LEAVES[index << level : (index + 1) << level])


@seeded
@given(SIZES, SIZES)
def test_a_tree_resumed_at_any_size_grows_to_the_root_of_the_definition(one, other):
    start, end = sorted((one, other))
    frontier = merkle.Frontier.of(start, subtrees)
    for number in range(start, end):
        frontier, completed = frontier.append(LEAVES[number])
        assert completed == [subtrees(level, number >> level) for level in range(len(completed))]
    assert frontier.root() == root_of(LEAVES[:end])


@seeded
@given(SIZES, SIZES, st.integers(-1, len(LEAVES)))
def test_a_proof_holds_for_its_own_place_and_no_other(one, other, wrong):
    old, size = sorted((one, other))
    assume(wrong != old)
    root = root_of(LEAVES[:size])
    proof = merkle.prove_inclusion(old - 1, size, subtrees)
    assert merkle.check_inclusion(old - 1, size, LEAVES[old - 1], proof, root)
    assert not merkle.check_inclusion(wrong - 1, size, LEAVES[old - 1], proof, root)
    proof = consistency.prove_consistency(old, size, subtrees)
    assert consistency.check_consistency(old, size, proof, root_of(LEAVES[:old]), root)
    rewritten = [*LEAVES[:old]]
    rewritten[wrong % old] = bytes(32)
    assert not consistency.check_consistency(old, size, proof, root_of(rewritten), root)


RUNS = st.lists(st.text(max_size=20), min_size=1, max_size=9).map(
    lambda texts: [node(1, number, payload=text) for number, text in enumerate(texts)]
)


def assert_refused(path):
    with pytest.raises(PlayheadError):
        read_bundle(path)
    try:
        assert not verify(path, [STRANGERS_KEY]).intact
    except PlayheadError:
        pass


@seeded
@given(bodies=RUNS)
def test_a_bundle_made_from_the_specification_reads_back(tmp_path, bodies):
    path = Parts.signed(run_id(1), bodies).write("run.playhead")
    assert read_bundle(path).bodies == tuple(bodies)
    assert verify_bundle((tmp_path / path).read_bytes()) == (STRANGERS_KEY, bodies)
    assert verify(path, [STRANGERS_KEY]).intact


@seeded
@given(RUNS, st.lists(st.integers(0, 8), max_size=10))
def test_no_other_choice_or_order_of_a_bundles_entries_is_read(bodies, places):
    parts = Parts.signed(run_id(1), bodies)
    chosen = [parts.entries[place % len(bodies)] for place in places]
    assume(chosen != parts.entries)
    assert_refused(replace(parts, entries=chosen).write("run.playhead"))


@seeded
@given(RUNS, st.randoms(use_true_random=False), st.integers(0, 40), st.binary(max_size=40))
def test_no_bytes_can_be_cut_from_a_bundle_or_put_into_it(bodies, draw, cut, inserted):
    data = unpacked(path := Parts.signed(run_id(1), bodies).write("run.playhead"))
    start = draw.randint(0, len(data))
    changed = data[:start] + inserted + data[start + cut :]
    assume(changed != data)
    repack(path, changed)
    assert_refused(path)
