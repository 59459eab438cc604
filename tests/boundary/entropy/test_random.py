import asyncio
import os
import random
import secrets
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import playhead
from tests.support.replays import replayed

ARGUMENTS = {
    **dict.fromkeys(["random", "gauss", "triangular", "normalvariate"], ()),
    **dict.fromkeys(["getrandbits", "randbytes", "randrange", "expovariate"], (70,)),
    **dict.fromkeys(["uniform", "randint", "lognormvariate", "vonmisesvariate"], (1, 50)),
    **dict.fromkeys(["gammavariate", "betavariate", "weibullvariate"], (2, 3)),
    **dict.fromkeys(["choice", "choices"], (range(10**6),)),
    "paretovariate": (2,),
    "sample": (range(100), 5),
    "binomialvariate": (1000, 0.5),
}


def draw_everything(generator):
    drawn = [getattr(generator, n)(*a) for n, a in ARGUMENTS.items() if hasattr(generator, n)]
    generator.shuffle(deck := list(range(20)))
    return [*drawn, deck, generator.randbytes(5000), generator.getrandbits(0)]


@pytest.mark.parametrize("made", ["module", "before", "inside"])
def test_every_function_of_a_generator_replays(log, made):
    before = random.Random()

    @playhead.agent
    def agent():
        return draw_everything({"module": random, "before": before}.get(made) or random.Random())

    assert agent() == replayed(agent)


def test_objects_that_cannot_be_stored_are_chosen_again(log):
    @playhead.agent
    def agent():
        things = [object() for _ in range(50)]
        random.shuffle(mixed := things.copy())
        return [things.index(each) for each in (random.choice(things), *random.sample(mixed, 5))]

    assert agent() == replayed(agent)


def test_a_seeded_program_draws_the_same_sequence_with_and_without_playhead():
    class OnlyFloats(random.Random):
        def random(self):
            return super().random()

    @playhead.agent
    def agent():
        random.seed(7)
        return draw_everything(random), OnlyFloats(7).sample(range(1000), 9), random.random()

    playhead.init(disable=["random"])
    plain = agent(), random.getstate()
    playhead.init()

    assert (agent(), random.getstate()) == plain
    assert (replayed(agent), random.getstate()) == plain


def test_a_replay_leaves_the_generator_unfixed(log):
    @playhead.agent
    def agent():
        return random.random(), random.gauss()

    agent()
    after = set()
    for _ in range(3):
        random.seed()
        replayed(agent)
        after |= {random.gauss(), random.random()}

    assert len(after) == 6


def test_the_value_that_gauss_keeps_from_before_the_run_shifts_nothing(log):
    @playhead.agent
    def agent():
        return random.gauss(5, 2), random.random(), random.gauss(5, 2)

    random.seed()
    random.gauss()
    recorded = agent()
    random.seed()

    assert replayed(agent) == recorded


def test_a_value_recorded_for_a_wider_range_is_not_served(log):
    drawn = []

    @playhead.agent
    def agent():
        drawn[:] = [random.getrandbits(width) for _ in range(20)]

    width = 64
    agent()
    width = 3
    replayed(agent)

    assert max(drawn) < 8


def test_secrets_are_neither_stored_nor_served(log):
    seen = []

    @playhead.agent
    def agent():
        system = random.SystemRandom()
        seen.extend([secrets.token_hex(), secrets.randbelow(2**90), os.urandom(16)])
        seen.extend([system.random(), system.gauss(), system.choice(range(2**60))])

    agent()
    replayed(agent)

    assert len(set(seen)) == 12
    assert playhead.load("last").root.entropy == ()


def test_a_node_keeps_only_so_many_random_bytes(log, caplog):
    @playhead.agent
    def agent():
        return sum(len(random.randbytes(1_500_000)) for _ in range(4))

    assert agent() == 6_000_000
    assert [len(draws.values) for draws in playhead.load("last").root.entropy] == [2]
    assert "later draws are not recorded" in caplog.text


@pytest.mark.parametrize("name", ["uuid1", "uuid4", "uuid6", "uuid7", "uuid8"])
def test_a_uuid_is_served_in_the_run_and_new_after_it(log, name):
    make = getattr(uuid, name, None) or pytest.skip(f"this Python has no {name}")

    @playhead.agent
    def agent():
        value = make()
        return value, value.version, value.is_safe.name

    recorded = agent()

    assert replayed(agent) == recorded
    assert make() != recorded[0]


def test_a_uuid_made_from_other_arguments_is_not_served(log):
    seen = []

    @playhead.agent
    def agent():
        seen.append(uuid.uuid1(node=len(seen) + 1))

    agent()
    replayed(agent)

    assert [each.node for each in seen] == [1, 2]


def draw():
    return random.random(), uuid.uuid4()


def test_concurrent_tasks_each_get_their_own_values(log):
    async def worker(number):
        for _ in range(turns[number]):
            await asyncio.sleep(0)
        return draw()

    @playhead.agent
    async def agent():
        return await asyncio.gather(*map(worker, range(4)))

    turns = [0, 1, 2, 3]
    recorded = asyncio.run(agent())
    turns.reverse()

    assert replayed(lambda: asyncio.run(agent())) == recorded


def test_concurrent_threads_each_get_their_own_values(log):
    @playhead.agent
    def agent():
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda _: [draw() for _ in range(50)], range(8)))

    assert agent() == replayed(agent)
