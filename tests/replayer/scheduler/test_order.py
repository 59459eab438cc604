"""Races, timers and cancellations. A sleep of `FOREVER` in replay must be skipped to pass."""

import asyncio
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import openai
import pytest

import playhead
from tests.support.programs import python, write
from tests.support.replays import divergence, replayed
from tests.support.server import Reply, chat

FOREVER = 3600
pytestmark = pytest.mark.timeout(60)


@playhead.tool(exclude="delay")
async def fetch(key, delay=0):
    await asyncio.sleep(delay)
    return key.upper()


@playhead.tool(exclude="delay")
def fetch_blocking(key, delay=0):
    time.sleep(delay)
    return key.upper()


def on_a_loop(agent, *args):
    return lambda: asyncio.run(agent(*args))


def test_two_branches_finish_in_the_recorded_order(log):
    @playhead.agent
    async def agent():
        finished = []

        async def branch(name, delay):
            for step in "12":
                finished.append(await fetch(name + step, delay))

        await asyncio.gather(branch("a", 0.15), branch("b", 0.01))
        return finished

    assert asyncio.run(agent()) == ["B1", "B2", "A1", "A2"]
    assert replayed(on_a_loop(agent)) == ["B1", "B2", "A1", "A2"]


@playhead.agent(exclude=["delays", "parallel"])
async def fan_out(delays, parallel=True):
    calls = [fetch(key, delay) for key, delay in zip("abc", delays, strict=True)]
    return await asyncio.gather(*calls) if parallel else [await call for call in calls]


def test_the_digest_does_not_depend_on_who_finished_first(log):
    asyncio.run(fan_out([0.03, 0.01, 0]))
    first = playhead.load("last")
    asyncio.run(fan_out([0, 0.01, 0.03]))
    second = playhead.load("last")
    assert first.id != second.id
    assert first.digest == second.digest is not None


def test_parallel_tasks_made_sequential_still_finish(log):
    asyncio.run(fan_out([0.03, 0.01, 0]))
    with playhead.replay("last") as replay:
        assert asyncio.run(fan_out([0, 0, 0], parallel=False)) == ["A", "B", "C"]
    assert replay.report.proven
    assert "order of events could not be kept" in replay.report.notes[0]


def test_sequential_tasks_made_parallel_still_finish(log):
    asyncio.run(fan_out([0, 0, 0], parallel=False))
    assert replayed(on_a_loop(fan_out, [0, 0, 0])) == ["A", "B", "C"]


@pytest.mark.parametrize(("recorded", "now"), [(3, 1), (1, 3)])
def test_a_pool_of_another_size_still_finishes(log, recorded, now):
    @playhead.agent(exclude="workers")
    def agent(workers):
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(fetch_blocking, "abc", [0.05, 0.02, 0]))

    agent(recorded)
    assert replayed(lambda: agent(now)) == ["A", "B", "C"]


@playhead.agent(exclude="patience")
async def with_fallback(patience):
    try:
        return await asyncio.wait_for(fetch("slow", FOREVER), patience)
    except TimeoutError:
        return await fetch("fallback")


def test_a_cancelled_tool_leads_to_the_same_fallback_without_the_wait(log):
    assert asyncio.run(with_fallback(0.05)) == "FALLBACK"
    assert playhead.load("last").select("tool")[0].state == "cancelled"
    assert replayed(on_a_loop(with_fallback, FOREVER)) == "FALLBACK"


def test_a_cancelled_tool_that_nothing_cancels_now_diverges(log):
    asyncio.run(with_fallback(0.05))
    assert "nothing cancels it" in divergence(on_a_loop(with_fallback, None))


def test_a_tool_that_outlived_its_cancellation_does_so_again(log):
    @playhead.tool
    async def best_effort():
        try:
            await asyncio.sleep(FOREVER)
        except asyncio.CancelledError:
            return "what there was"

    @playhead.agent
    async def agent():
        task = asyncio.create_task(best_effort())
        await asyncio.sleep(0.01)
        task.cancel()
        return await task

    assert asyncio.run(agent()) == "what there was"
    assert replayed(on_a_loop(agent)) == "what there was"


def test_a_call_cancelled_before_it_was_made_is_no_divergence(log):
    async def prepare_and_fetch(preparation):
        await asyncio.to_thread(preparation.wait, 5)
        return await fetch("never")

    @playhead.agent(exclude="preparation")
    async def agent(preparation):
        try:
            return await asyncio.wait_for(prepare_and_fetch(preparation), 0.05)
        except TimeoutError:
            return await fetch("fallback")

    async def record():
        result = await agent(preparation := threading.Event())
        preparation.set()
        return result

    assert asyncio.run(record()) == "FALLBACK"
    (instant := threading.Event()).set()
    assert replayed(on_a_loop(agent, instant)) == "FALLBACK"


def test_a_live_tool_is_not_cut_short_by_the_recorded_timeout(log):
    @playhead.agent(exclude=["delay", "patience"])
    async def agent(delay, patience):
        try:
            return await asyncio.wait_for(fetch("slow", delay), patience)
        except TimeoutError:
            return "timed out"

    asyncio.run(agent(FOREVER, 0.02))
    with playhead.replay("last", live="tool:fetch", match="order"):
        assert asyncio.run(agent(0.1, 30)) == "SLOW"


def test_a_call_that_outlives_its_run_is_late_and_its_result_is_still_stored(log):
    release, began = threading.Event(), threading.Event()

    @playhead.tool
    def audit():
        began.set()
        return release.wait(30)

    @playhead.agent
    def agent():
        future = pool.submit(audit)
        began.wait(30)
        return fetch_blocking("a"), [futures.append(future)]

    with ThreadPoolExecutor() as pool:
        futures = []
        agent()
        at_its_end = playhead.load("last")
        release.set()
        futures.pop().result()
        recording = playhead.load("last")
        assert at_its_end.status == "ok"
        assert recording.digest == at_its_end.digest
        assert (
            recording.select("tool:audit")[0].late,
            recording.select("tool:audit")[0].output,
        ) == (True, True)
        assert replayed(lambda: (agent(), futures.pop().result()))[1] is True


@pytest.mark.parametrize("asynchronous", [False, True])
def test_back_off_after_two_rate_limits_costs_no_real_time(log, server, monkeypatch, asynchronous):
    limited = Reply({"error": {"message": "Slow down."}}, 429)
    replies = iter([limited, limited, chat("At last.")])
    server.respond = lambda request: next(replies)
    question = {"model": "gpt-4o", "messages": []}

    @playhead.agent
    def agent():
        if not asynchronous:
            reply = openai.OpenAI(base_url=server.url, api_key="-").chat.completions.create(
                **question
            )
        else:
            client = openai.AsyncOpenAI(base_url=server.url, api_key="-")
            reply = asyncio.run(client.chat.completions.create(**question))
        return reply.choices[0].message.content

    def back_off(seconds):
        monkeypatch.setattr(
            openai._base_client.BaseClient, "_calculate_retry_timeout", lambda *_, **__: seconds
        )

    back_off(0.01)
    assert agent() == "At last."
    server.stop()
    statuses = [node.output["status"] for node in playhead.load("last").select("llm")]
    assert statuses == [429, 429, 200]
    back_off(FOREVER)
    assert replayed(agent) == "At last."


def test_a_sleep_that_waits_for_another_program_stays_real(log):
    slow = "import time; time.sleep(0.1)"

    @playhead.agent
    def agent():
        fetch_blocking("a")
        with subprocess.Popen([sys.executable, "-S", "-c", slow]) as child:
            time.sleep(1)
            return child.poll() is not None

    assert replayed(agent, (agent(), "last")[1]) is playhead.load("last").output


def test_a_timeout_that_never_fired_waits_for_a_replay_that_is_slower(log):
    @playhead.agent(exclude=["start_up", "patience"])
    async def agent(start_up, patience):
        async def call():
            never = threading.Lock()
            never.acquire()
            never.acquire(timeout=start_up)  # As when a client has to be imported first.
            await asyncio.sleep(0)
            return await fetch("a", 0.001)

        return await asyncio.wait_for(call(), patience)

    asyncio.run(agent(0, 30))
    assert replayed(on_a_loop(agent, 0.1, 0.02)) == "A"


def test_a_divergence_in_a_worker_task_does_not_leave_the_agent_waiting(log):
    @playhead.agent(exclude="key")
    async def agent(key):
        jobs = asyncio.Queue()

        async def worker():
            await fetch(await jobs.get())
            jobs.task_done()

        jobs.put_nowait(key)
        task = asyncio.create_task(worker())
        await jobs.join()
        await task

    async def in_the_tests_own_task():
        with pytest.raises(playhead.Divergence, match="changed"):
            async with playhead.replay("last"):
                await agent("changed")
        return asyncio.current_task().cancelling()

    asyncio.run(agent("a"))
    assert "{+changed+}" in divergence(on_a_loop(agent, "changed"))
    assert asyncio.run(in_the_tests_own_task()) == 0


def test_a_divergence_in_a_worker_thread_does_not_leave_the_agent_waiting(log):
    @playhead.agent(exclude="key")
    def agent(key):
        results = queue.Queue()
        threading.Thread(target=lambda: results.put(fetch_blocking(key))).start()
        return results.get()

    agent("a")
    assert "{+changed+}" in divergence(lambda: agent("changed"))


def test_an_extra_call_that_nobody_awaits_still_diverges(log):
    @playhead.agent(exclude="extra")
    async def agent(extra):
        tasks = [asyncio.create_task(fetch(key)) for key in extra]
        await asyncio.sleep(0)
        return await fetch("a", 0.01) + str(len(tasks) * 0)

    asyncio.run(agent(""))
    assert "tool:fetch" in divergence(on_a_loop(agent, "z"))


def test_futures_that_are_already_done_complete_in_the_recorded_order(log):
    @playhead.agent
    def agent():
        with ThreadPoolExecutor(4) as pool:
            jobs = [pool.submit(fetch_blocking, key) for key in "abcdefgh"]
        return [job.result() for job in as_completed(jobs)]

    recorded = agent()
    assert [replayed(agent) for _ in range(3)] == [recorded] * 3


@pytest.mark.parametrize("turns", range(4))
def test_an_answer_that_ties_with_its_timeout_comes_out_as_recorded(log, turns):
    def block_the_loop(seconds):
        (never := threading.Lock()).acquire()
        never.acquire(timeout=seconds)

    async def limited(key, delay, limit):
        try:
            return await asyncio.wait_for(fetch(key, delay), limit)
        except TimeoutError:
            return None

    async def make_timers_fall_due_together():
        await asyncio.sleep(0.02)
        block_the_loop(0.05)
        for _ in range(turns):
            await asyncio.sleep(0)
        block_the_loop(0.1)

    @playhead.agent
    async def agent():
        calls = limited("a", 1, 0.05), limited("b", 0.1, 0.12)
        return await asyncio.gather(*calls, make_timers_fall_due_together())

    recorded = asyncio.run(agent())
    assert replayed(on_a_loop(agent)) == recorded


def test_a_join_that_timed_out_does_so_again(log):
    @playhead.agent(exclude="patience")
    def agent(patience):
        (thread := threading.Thread(target=fetch_blocking, args=("a", 0.3))).start()
        thread.join(patience)
        was_slow = thread.is_alive()
        thread.join()
        return was_slow

    assert agent(0.05)
    assert replayed(lambda: agent(FOREVER))


def test_a_cancellation_from_inside_a_tool_is_its_error(log):
    @playhead.tool
    async def wait_for_approval():
        (approval := asyncio.get_running_loop().create_future()).cancel()
        await approval

    @playhead.agent
    async def agent():
        try:
            await wait_for_approval()
        except asyncio.CancelledError:
            return "withdrawn"

    asyncio.run(agent())
    assert replayed(on_a_loop(agent)) == "withdrawn"


def test_run_cancels_an_agent_that_its_caller_cancelled(log):
    @playhead.agent
    async def agent():
        await fetch("quick")
        await fetch("stuck", FOREVER)

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(agent(), 0.1))
    with pytest.raises(asyncio.CancelledError), playhead.replay("last") as replay:
        replay.run()
    assert replay.report.proven


def test_a_wrapped_coroutine_that_never_started_is_a_cancelled_node(log):
    wrapped = playhead.tool(lambda: asyncio.sleep(FOREVER), name="wrapped")

    @playhead.agent
    async def agent():
        (task := asyncio.create_task(wrapped())).cancel()
        await asyncio.wait([task])

    asyncio.run(agent())
    replayed(on_a_loop(agent))


def test_a_divergence_does_not_leave_the_main_thread_on_a_bare_lock():
    script = """
        import queue, threading, playhead
        look = playhead.tool(lambda key: key, name="look")

        @playhead.agent(exclude="key")
        def agent(key):
            results = queue.SimpleQueue()
            threading.Thread(target=lambda: results.put(look(key))).start()
            return results.get()

        playhead.init()
        agent("a")
        with playhead.replay("last"):
            agent("changed")
    """
    assert "{+changed+}" in python(write("stuck.py", script), timeout=30).stderr


def test_a_thread_that_outlived_the_run_may_get_further_in_replay(log):
    @playhead.agent(exclude="go")
    def agent(go):
        jobs.append(pool.submit(lambda: (go.wait(30), fetch_blocking("afterwards"))))
        return fetch_blocking("a", 0.05)

    with ThreadPoolExecutor() as pool:
        jobs, go = [], threading.Event()
        agent(go)
        go.set()
        jobs.pop().result()
        assert replayed(lambda: agent(go)) == "A"
        assert jobs.pop().exception() is not None


def test_a_stream_that_a_thread_read_after_the_run_need_not_be_read_in_time(log):
    @playhead.llm
    def words():
        yield from "ab"

    def read(opened, go):
        stream = words()
        opened.set()
        go.wait(30)
        return list(stream)

    @playhead.agent(exclude="go")
    def agent(go):
        jobs.append(pool.submit(read, opened := threading.Event(), go))
        opened.wait(30)

    with ThreadPoolExecutor() as pool:
        jobs = []
        for replaying in (False, True):
            go = threading.Event()
            replayed(lambda go=go: agent(go)) if replaying else agent(go)
            go.set()
            assert jobs.pop().result() == ["a", "b"]
