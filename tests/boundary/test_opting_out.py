"""`playhead.off()`."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import playhead
from playhead_exporter import log as signed_log
from tests.support.programs import python, write
from tests.support.replays import divergence, replayed
from tests.support.server import chat

ran = []


@playhead.tool
def lookup(customer):
    ran.append(customer)
    return f"orders of {customer}"


def stored(log):
    playhead.flush()
    opened = signed_log.Log.open(log)
    return b"".join(b for run in opened.runs(50) for b in opened.read(run.id).bodies)


def test_of_two_concurrent_runs_nothing_is_stored_of_the_one_that_is_off(log, server):
    server.respond = lambda request: chat()

    @playhead.agent
    async def support(customer):
        playhead.note("who", playhead.state("memory", customer))
        async with httpx.AsyncClient() as client:
            body = {"model": "m", "messages": [{"role": "user", "content": customer}]}
            await client.post(f"{server.url}/chat/completions", json=body)
        return await asyncio.create_task(asyncio.to_thread(lookup, customer))

    async def opted_out():
        async with playhead.off():
            return await support("private-customer")

    async def both():
        return await asyncio.gather(opted_out(), support("public-customer"))

    assert asyncio.run(both()) == ["orders of private-customer", "orders of public-customer"]
    assert b"public-customer" in stored(log)
    assert b"private-customer" not in stored(log)
    assert playhead.load("last").digest is not None


def test_it_follows_threads_and_ends_with_its_block(log):
    with ThreadPoolExecutor(1) as pool:
        with playhead.off(), playhead.off(), playhead.run("hidden") as run:
            pool.submit(lookup, "private-customer").result()
            thread = threading.Thread(target=lookup, args=["private-customer"])
            thread.start()
            thread.join()
        assert run.id is None
        assert stored(log) == b""
        pool.submit(lookup, "public-customer").result()
    assert b"public-customer" in stored(log)


def test_a_stream_that_began_inside_stays_out_when_it_is_read_outside(log):
    @playhead.agent
    def support():
        yield lookup("private-customer")

    @playhead.agent
    async def support_async():
        yield lookup("private-customer")

    async def read(stream):
        return [item async for item in stream]

    with playhead.off():
        streams = support(), support_async()
    assert list(streams[0]) == asyncio.run(read(streams[1])) == ["orders of private-customer"]
    assert stored(log) == b""


def test_it_follows_child_processes_even_if_they_call_init(log):
    program = """
        import multiprocessing, playhead

        @playhead.tool
        def lookup(customer):
            return customer

        def work(customer):
            playhead.init()
            lookup(customer)
            playhead.flush()

        if __name__ == "__main__":
            playhead.init()
            with playhead.off():
                for method in ("fork", "spawn"):
                    child = multiprocessing.get_context(method).Process(
                        target=work, args=["private-customer"]
                    )
                    child.start()
                    child.join()
                    assert child.exitcode == 0
            lookup("public-customer")
    """
    assert python(write("app.py", program)).returncode == 0
    assert b"public-customer" in stored(log)
    assert b"private-customer" not in stored(log)


def test_a_call_left_out_of_a_run_is_a_gap_and_does_not_run_in_replay(log):
    @playhead.agent
    def support():
        with playhead.off():
            lookup("private-customer")

    support()
    run = playhead.load("last")
    assert (run.gaps, run.digest) == (("a call was made inside playhead.off()",), None)
    assert b"private-customer" not in stored(log)
    ran.clear()
    assert "This call is inside playhead.off()" in divergence(support)
    assert ran == []


def test_the_guard_holds_inside_it(log, server):
    @playhead.agent
    def support():
        if ran:
            with playhead.off():
                httpx.get(server.url)

    ran.clear()
    support()
    ran.append(1)
    assert "playhead.off()" in divergence(support)
    assert server.requests == []


def test_a_block_that_makes_no_call_leaves_no_trace(log):
    @playhead.agent
    def support():
        with playhead.off():
            playhead.note("who", "private-customer")
        return lookup("public-customer")

    support()
    assert b"private-customer" not in stored(log)
    replayed(support)


def test_a_recorded_run_replays_though_its_customer_has_since_opted_out(log):
    support = playhead.agent(lambda: lookup("customer"), name="support")
    support()
    ran.clear()
    with playhead.replay("last") as replay, playhead.off():
        support()
    assert replay.report.proven
    assert ran == []


def test_an_error_passes_through_and_recording_goes_on(log):
    with pytest.raises(KeyError), playhead.off():
        raise KeyError
    lookup("public-customer")
    assert b"public-customer" in stored(log)
