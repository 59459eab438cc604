from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import playhead
from tests.support.replays import replayed

KINDS = ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"]
MAKERS = {
    "module": lambda: np.random,
    "default_rng": np.random.default_rng,
    "RandomState": np.random.RandomState,
    **{kind: lambda kind=kind: np.random.Generator(getattr(np.random, kind)()) for kind in KINDS},
}


def draw(generator):
    things = [object() for _ in range(30)]
    generator.shuffle(mixed := things.copy())
    return [
        [things.index(each) for each in (*mixed, generator.choice(things))],
        [generator.standard_normal(), generator.standard_normal(), generator.bytes(3)],
        [generator.random(900).sum(), generator.poisson(4.0, 3).tolist()],
    ]


@pytest.mark.parametrize("kind", MAKERS)
def test_generators_made_before_and_inside_the_run_replay(log, kind):
    before = MAKERS[kind]()

    @playhead.agent
    def agent():
        return draw(before), draw(MAKERS[kind]())

    assert agent() == replayed(agent)


def test_a_stubbed_tools_draws_shift_nothing(log):
    generator = np.random.default_rng()

    @playhead.tool
    def noise():
        return generator.random(5)

    @playhead.agent
    def agent():
        return generator.random(), noise().tolist(), generator.random()

    assert agent() == replayed(agent)


def test_a_seeded_program_draws_the_same_sequence_with_and_without_playhead():
    @playhead.agent
    def agent():
        np.random.seed(3)
        return draw(np.random), draw(np.random.default_rng(3))

    playhead.init(disable=["numpy"])
    plain = agent(), np.random.rand()
    playhead.init()

    assert (agent(), np.random.rand()) == plain
    assert (replayed(agent), np.random.rand()) == plain


def test_a_replay_leaves_the_global_generator_unfixed(log):
    @playhead.agent
    def agent():
        return np.random.rand(), np.random.randn(), np.random.sample()

    agent()
    after = set()
    for _ in range(3):
        replayed(agent)
        after.add(np.random.randn())

    assert len(after) == 3


def test_threads_that_share_a_generator_each_get_their_own_values(log):
    @playhead.agent
    def agent():
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda _: [np.random.rand(400).sum() for _ in range(9)], range(4)))

    assert agent() == replayed(agent)


def test_a_draw_that_fails_shifts_nothing(log):
    @playhead.agent
    def agent():
        with pytest.raises(ValueError, match="low >= high"):
            np.random.randint(5, 1)
        return np.random.rand()

    assert agent() == replayed(agent)


def test_what_is_stored_does_not_grow_with_the_arrays(log):
    @playhead.agent
    def agent():
        return np.random.default_rng().random(10**6).sum(), [np.random.rand() for _ in range(100)]

    agent()

    assert len(str(playhead.load("last").root.entropy)) < 20_000
