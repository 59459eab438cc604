import asyncio
import contextvars
import multiprocessing.pool
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import httpx
import pytest

import playhead
from tests.support import witness
from tests.support.programs import cli_json, python, write
from tests.support.replays import divergence, replayed

ran = []


@pytest.fixture(autouse=True)
def _forget():
    ran.clear()


@playhead.tool
def double(number):
    ran.append(number)
    return number * 2


def in_a_thread(number):
    results = []
    thread = threading.Thread(target=lambda: results.append(double(number)))
    thread.start()
    thread.join()
    return results[0]


def in_a_timer(number):
    results = queue.Queue()
    threading.Timer(0.01, lambda: results.put(double(number))).start()
    return results.get()


def in_an_executor(number):
    with ThreadPoolExecutor() as pool:
        return pool.submit(double, number=number).result()


def in_a_thread_pool(number):
    with multiprocessing.pool.ThreadPool(2) as pool:
        return pool.map(double, [number])[0]


def through_the_loop(number):
    async def main():
        return await asyncio.get_running_loop().run_in_executor(None, double, number)

    return asyncio.run(main())


def through_anyio(number):
    return anyio.run(anyio.to_thread.run_sync, double, number)


@pytest.mark.parametrize(
    "route",
    [in_a_thread, in_a_timer, in_an_executor, in_a_thread_pool, through_the_loop, through_anyio],
)
def test_a_run_follows_its_work_into_threads(log, route):
    agent = playhead.agent(lambda: route(4), name="agent")
    assert agent() == 8
    assert [node.selector for node in playhead.load("last").nodes] == [
        "agent:agent#1",
        "tool:double#1",
    ]
    assert replayed(agent) == 8
    assert ran == [4]


def test_the_programs_own_context_variables_are_not_carried(log):
    user = contextvars.ContextVar("user", default="nobody")

    @playhead.agent
    def agent():
        user.set("somebody")
        with ThreadPoolExecutor() as pool:
            return pool.submit(user.get).result()

    assert agent() == "nobody"


def test_two_runs_on_one_loop_share_a_pool_without_crossing(log):
    @playhead.agent
    async def agent(base):
        loop = asyncio.get_running_loop()
        return await asyncio.gather(
            *(loop.run_in_executor(None, double, base + n) for n in range(8))
        )

    async def main():
        await asyncio.gather(agent(100), agent(200))

    asyncio.run(main())
    playhead.flush()
    recordings = [playhead.load(run["id"]) for run in cli_json("runs")]
    assert len(recordings) == 2
    for recording in recordings:
        base = recording.input["base"]
        numbers = sorted(node.input["number"] for node in recording.select("tool"))
        assert numbers == list(range(base, base + 8))

    async def both_again():
        async def again(recording):
            async with playhead.replay(recording) as replay:
                return await replay.run() == recording.output

        return await asyncio.gather(*map(again, recordings))

    assert asyncio.run(both_again()) == [True, True]


def test_a_worker_that_a_run_started_does_not_keep_that_run(log):
    with ThreadPoolExecutor(1) as pool:
        playhead.agent(lambda: pool.submit(double, 1).result(), name="first")()
        pool.submit(double, 2).result()
    assert playhead.load("last").input == {"number": 2}
    assert playhead.load("last").link is None


def test_an_agent_called_in_a_thread_of_the_block_is_replayed(log):
    agent = playhead.agent(lambda: double(4), name="agent")
    agent()
    with ThreadPoolExecutor() as pool:
        assert replayed(lambda: pool.submit(agent).result()) == 8
    assert ran == [4]


class Straggler:
    """An agent whose thread calls a tool after the run has ended."""

    def __init__(self):
        self.go, self.outcomes = threading.Event(), queue.Queue()

    def later(self):
        self.go.wait()
        try:
            self.outcomes.put(double(1))
        except BaseException as error:
            self.outcomes.put(error)

    @playhead.agent
    def agent(self):
        threading.Thread(target=self.later).start()


@pytest.fixture
def other(log):
    @playhead.agent(exclude="straggler")
    def other(straggler):
        if straggler:
            straggler.go.set()
            straggler.outcome = straggler.outcomes.get()
        return playhead.tool(lambda number: "the other's answer", name="double")(1)

    other(None)
    return other, playhead.load("last")


def test_work_after_a_run_is_a_linked_run_even_while_another_is_replayed(other):
    other_agent, other_recording = other
    (straggler := Straggler()).agent()
    first = playhead.load("last")
    replayed(lambda: other_agent(straggler), other_recording)
    assert straggler.outcome == 2
    playhead.flush()
    assert playhead.load(cli_json("runs")[0]["id"]).link == first.id


def test_work_after_a_replay_neither_runs_nor_gets_another_replays_answers(other):
    other_agent, other_recording = other
    (recorded := Straggler()).agent()
    replayed((straggler := Straggler()).agent)
    replayed(lambda: other_agent(straggler), other_recording)
    assert isinstance(straggler.outcome, playhead.Divergence)
    assert ran == []
    recorded.go.set()
    assert recorded.outcomes.get() == 2


def test_a_worker_older_than_the_run_is_refused_in_replay(log):
    jobs, results = queue.Queue(), queue.Queue()

    def work():
        for number in iter(jobs.get, None):
            try:
                results.put(double(number))
            except Exception:
                results.put(None)

    threading.Thread(target=work).start()
    with playhead.run("old worker") as run:
        jobs.put(1)
        results.get()
    message = divergence(lambda: (jobs.put(1), results.get()), run.id)
    jobs.put(None)
    assert "began before the replay" in message
    assert ran == [1]


def test_an_unrelated_thread_is_left_alone_but_reported(log, caplog):
    with playhead.run("quiet") as run:
        pass
    (go := threading.Lock()).acquire()  # Unlike a queue or an event, it hands over no work.
    thread = threading.Thread(target=lambda: (go.acquire(), double(1)))
    thread.start()
    with playhead.replay(run.id) as replay:
        go.release()
        thread.join()
    assert ran == [1]
    assert "ran for real" in replay.report.notes[0]
    assert "ran for real" in caplog.text
    assert not replay.report.proven


POOL = """
    import multiprocessing, os, pathlib, sys
    from concurrent.futures import ProcessPoolExecutor
    import playhead

    @playhead.tool
    def touch(number):
        pathlib.Path(os.environ["WITNESS"]).write_text(f"{number} ")
        return number

    def swallowing(number):
        try:
            touch(number)
        except BaseException:
            pass

    @playhead.agent(exclude="pool")
    def agent(pool):
        if pool is not None:
            return list(pool.map(touch, [1, 2]))
        children = [context.Process(target=swallowing, args=(n,)) for n in (1, 2)]
        [child.start() for child in children]
        [child.join() for child in children]

    if __name__ == "__main__":
        method, kind = sys.argv[1:]
        context = multiprocessing.get_context(method)
        pool = None
        if kind != "process":  # Its workers are older than both the run and the replay.
            pool = context.Pool(2) if kind == "pool" else ProcessPoolExecutor(2, context)
            list(pool.map(abs, [1, 2]))
        playhead.init()
        agent(pool)
        recording = playhead.load("last")
        pathlib.Path(os.environ["WITNESS"]).write_text("replaying ")
        with playhead.replay(recording) as replay:
            agent(pool)
        print(recording.id, replay.result.digest == recording.digest)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("kind", ["executor", "pool", "process"])
def test_a_child_process_records_linked_runs_and_runs_no_tool_in_replay(method, kind):
    done = python(write("pool.py", POOL), method, kind)
    assert done.stdout.endswith(" True\n"), done.stderr
    *recorded, last = witness.seen()
    assert (sorted(recorded), last) == (["1", "2"], "replaying")
    recordings = [playhead.load(run["id"]) for run in cli_json("runs")]
    linked = [each for each in recordings if each.name == "touch"]
    assert sorted(each.output for each in linked) == [1, 2]
    assert {each.link for each in linked} == {done.stdout.split()[0]}


def test_a_python_program_that_a_replay_starts_runs_no_tool(log):
    script = write(
        "child.py",
        """
        import os, pathlib, playhead
        witness = pathlib.Path(os.environ["WITNESS"])
        playhead.tool(lambda: witness.write_text("ran "), name="touch")()
        """,
    )
    python(script)
    assert witness.seen() == ["ran"]
    with playhead.run("starts nothing") as run:
        pass
    assert "Divergence at process:python" in divergence(lambda: python(script), run.id)
    assert witness.seen() == []


@pytest.mark.parametrize("work", ["tool", "request"])
def test_a_worker_that_an_earlier_run_started_is_refused_in_replay(log, server, work):
    jobs, workers = queue.Queue(), []

    def serve():
        for results in iter(jobs.get, None):
            try:
                results.put(double(1) if work == "tool" else httpx.post(server.url).status_code)
            except Exception:
                results.put(None)

    @playhead.agent
    def agent():
        if not workers:
            workers.append(threading.Thread(target=serve))
            workers[0].start()
        jobs.put(results := queue.Queue())
        return results.get()

    agent(), agent()
    message = divergence(agent)
    jobs.put(None)
    assert "began before the replay" in message
    assert len(ran) + len(server.requests) == 2


def test_a_context_older_than_the_block_is_replayed_all_the_same(log):
    @playhead.agent
    async def agent():
        return double(4)

    with asyncio.Runner() as runner:  # It keeps the context that it first ran in.
        runner.run(agent())
        assert replayed(lambda: runner.run(agent())) == 8
    assert ran == [4]


def test_the_recorded_agent_is_replayed_even_if_an_older_thread_calls_it(log):
    agent = playhead.agent(lambda: double(4), name="agent")
    agent()
    go = threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), agent()))
    thread.start()
    replayed(lambda: (go.set(), thread.join()))
    assert ran == [4]


@pytest.mark.parametrize("how", ["map", "starmap", "imap"])
def test_each_item_of_a_thread_pool_gets_its_own_answer(log, how):
    @playhead.tool(exclude="account")
    def balance(account):
        return account

    def slowly(account):
        time.sleep(0 if ran else 0.02 * (3 - account))
        return balance(account)

    @playhead.agent
    def agent():
        with multiprocessing.pool.ThreadPool(4) as pool:
            items = [(n,) if how == "starmap" else n for n in range(4)]
            return list(getattr(pool, how)(slowly, items))

    assert agent() == [0, 1, 2, 3]
    ran.append("no more sleeping")
    assert replayed(agent) == [0, 1, 2, 3]
