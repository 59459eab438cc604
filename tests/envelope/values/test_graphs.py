import inspect
import random
import sys
from dataclasses import dataclass

import pytest

from playhead.envelope.values import canonical, decode, dumps, encode, loads, opaque_types, plain
from tests.envelope.values.samples import Box, Colour, Point, Tree, matches, round_trip


def family():
    parent = Tree("parent")
    parent.children += [Tree("a", parent), Tree("b", parent)]
    return parent


def nested(depth, wrap):
    value = "core"
    for _ in range(depth):
        value = wrap(value)
    return value


def test_a_parent_and_its_children_come_back_referring_to_each_other():
    parent = round_trip(family())
    assert [child.parent for child in parent.children] == [parent, parent]


def test_members_of_a_cycle_keep_their_identity_wherever_else_they_appear():
    parent = family()
    back, child, children = round_trip([parent, parent.children[1], parent.children])
    assert child is back.children[1]
    assert children is back.children


def test_a_cycle_through_a_tuple_comes_back():
    root = Point([])
    root.x.append(Point(root))
    back = round_trip(root)
    assert back.x[0].x is back


def test_a_value_first_met_in_an_aside_still_counts_where_it_is_met_next():
    @dataclass
    class Row:
        number: int

    def rows(second):
        table = Box([Row(1), Row(second)])
        for row in table.item:
            row.table = table
        return table.item.copy()

    assert not matches(rows(2), rows(3))
    assert round_trip(rows(2)) == [Row(1), Row(2)]


def test_sharing_does_not_change_the_canonical_form():
    shared = Box([1, (2,)])
    assert matches([shared, {"again": shared}], [Box([1, (2,)]), {"again": Box([1, (2,)])}])


def test_many_rows_may_share_a_small_value():
    assert '"ref"' not in dumps(encode([Colour.RED] * 70_000))


def test_a_value_that_doubles_at_each_level_stays_small():
    data = encode(nested(60, lambda value: [value, value]))
    assert len(dumps(data)) < 10_000
    back = decode(data, imports=False)
    for _ in range(60):
        back = back[1]
    assert back == "core"


def test_a_graph_in_which_all_know_each_other_stays_small():
    nodes = [Tree(str(number)) for number in range(20)]
    for node in nodes:
        node.children = nodes.copy()
    assert len(dumps(encode(nodes))) < 30_000
    back = round_trip(nodes)
    assert all(node.children == back for node in back)


def with_aside(value):
    box = Box(1)
    box.cache = value
    return box


HOLDERS = [Box, Point, KeyError, with_aside, lambda x: {"k": x}, lambda x: (x, (x,))]


@pytest.mark.parametrize("seed", range(4))
def test_any_graph_matches_as_before(seed):
    draw = random.Random(seed)
    for _ in range(50):
        lists = [[] for _ in range(4)]
        nodes = [*lists, *(draw.choice(HOLDERS)(x) for x in lists)]
        for members in lists:
            members += draw.sample(nodes, draw.randrange(3))
        assert len(round_trip(nodes)) == len(nodes)


WRAPPERS = [
    lambda value: [value],
    lambda value: {1: value},
    lambda value: ValueError(value),
    Box,
]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_what_lies_beyond_the_depth_limit_is_opaque(wrap):
    value = nested(2000, wrap)
    assert len(opaque_types(encode(value))) == 1
    assert type(round_trip(value, strict=False)) is type(value)


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.usefixtures("full_stack")
def test_a_caller_that_is_short_of_stack_gets_the_same_results(wrap):
    value = nested(90, wrap)
    expected = canonical(encode(value)), plain(encode(value))

    def descend(frames):
        if frames:
            return descend(frames - 1)
        data = encode(decode(loads(dumps(encode(value))), imports=False))
        return canonical(data), plain(data)

    assert descend(sys.getrecursionlimit() - len(inspect.stack(0)) - 40) == expected
