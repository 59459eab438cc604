"""Timers that are due together fire in one turn of the loop, and their tasks go on in the next."""

import asyncio
import itertools
import time

import pytest
import uvloop

import playhead

loops = pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])


@playhead.tool
async def answer(seconds):
    await asyncio.sleep(seconds)


@playhead.tool
async def stall():
    time.sleep(0.04)


def replays_alike(run, agent):
    recorded = run(agent())
    with playhead.replay("last") as replay:
        assert run(agent()) == recorded
    assert (replay.report.proven, replay.report.notes) == (True, ())
    return recorded


async def wait_in_vain(seconds):
    await asyncio.wait([asyncio.Future()], timeout=seconds)


WAITS = {"sleep": asyncio.sleep, "answer": answer, "wait": wait_in_vain}


@loops
@pytest.mark.parametrize("waits", [*itertools.product(WAITS, repeat=3)], ids="-".join)
def test_sleepers_and_callers_that_wake_in_one_turn_go_on_in_the_recorded_order(log, run, waits):
    @playhead.agent
    async def agent():
        woken = []

        async def wait(number, how):
            await WAITS[how](0.01 * (number + 1))
            woken.append(number)

        await asyncio.gather(*itertools.starmap(wait, enumerate(waits)), stall())
        return woken

    assert sorted(replays_alike(run, agent)) == [0, 1, 2]


@loops
def test_a_sleeper_that_was_cancelled_once_its_timer_had_fired_is_cancelled_again(log, run):
    @playhead.agent
    async def agent():
        sleeper = asyncio.create_task(asyncio.sleep(0.03))

        async def cancel():
            await answer(0.001)
            sleeper.cancel()

        await asyncio.gather(cancel(), stall())
        await asyncio.wait([sleeper])
        await answer(0)
        return sleeper.cancelled()

    replays_alike(run, agent)


def test_callers_that_go_straight_on_to_another_call_stay_ahead_of_what_the_first_set_off(log):
    @playhead.agent
    async def agent():
        happened, queue = [], asyncio.Queue()

        async def call_twice(number):
            await answer(0.01)
            happened.append(number)
            queue.put_nowait(number)
            await answer(0.001)

        async def listen():
            await queue.get()
            happened.append("heard")

        await asyncio.gather(listen(), *map(call_twice, range(5)), stall())
        return happened

    replays_alike(asyncio.run, agent)
