"""The work of a replay grows with its run, and no faster. Work is lines of Python run."""

import asyncio
import sys

import pytest

import playhead
from tests.support.replays import divergence, replayed

FEW, TIMES = 150, 4
pytestmark = pytest.mark.timeout(120)


@playhead.tool
def look_up(key):
    return f"order {key}"


@playhead.tool
async def fetch(key):
    for _ in range(key % 3):
        await asyncio.sleep(0)
    return key


def lines_run(program):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        program()
    finally:
        sys.settrace(before)
    return count


def assert_linear(recorded, changed=None, **options):
    def work(size):
        agent = playhead.agent(name="agent")
        agent(recorded)(size)

        def replay():
            with playhead.replay("last", **options):
                agent(changed or recorded)(size)

        return lines_run(replay)

    work(2)  # It imports what a replay needs.
    assert work(TIMES * FEW) < 1.1 * TIMES * work(FEW)


def in_a_row(size):
    for key in range(size):
        look_up(key)


def all_changed(size):
    for key in range(size):
        look_up(-1 - key)


def gathered(size):
    async def flush():
        # Each call that a commit finds open has one more entry to read. Without this, how many
        # do would depend on the clock.
        assert playhead.flush()

    async def main():
        return await asyncio.gather(*map(fetch, range(size)), flush())

    asyncio.run(main())


def test_calls_in_a_row_take_linear_work(log):
    assert_linear(in_a_row)


def test_a_gather_takes_linear_work(log):
    assert_linear(gathered)


def test_changed_calls_that_fall_back_take_linear_work(log):
    assert_linear(in_a_row, all_changed, fallback="tool")


def test_retries_after_faults_take_linear_work(log):
    def retrying(size):
        for key in range(size):
            try:
                look_up(key)
            except Exception:
                look_up(key)

    assert_linear(retrying, faults="error@tool")


def test_hundreds_of_branches_finish_in_the_recorded_order(log):
    @playhead.agent
    async def agent():
        finished = []

        async def branch(key):
            async with asyncio.timeout(600):
                finished.append(await fetch(key))

        await asyncio.gather(*map(branch, range(300)))
        return finished

    order = asyncio.run(agent())
    assert order != sorted(order)
    assert replayed(lambda: asyncio.run(agent())) == order


def test_a_divergence_among_hundreds_of_waiting_branches_ends_the_replay(log):
    keys = list(range(300))

    @playhead.agent
    async def agent():
        return await asyncio.gather(*map(fetch, keys), return_exceptions=True)

    asyncio.run(agent())
    keys[150] = 1000
    assert "1000" in divergence(lambda: asyncio.run(agent()))
