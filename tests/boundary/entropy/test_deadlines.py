import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import tenacity

import playhead
from tests.support.replays import replayed
from tests.support.server import Reply

SPAN = 0.15


@pytest.fixture
def busy(server):
    def respond(request):
        time.sleep(0.02)
        return Reply("busy", status=503)

    server.respond = respond
    return server


@pytest.fixture
def client():
    with httpx.Client(verify=False) as client:
        yield client


def assert_replays(agent, server):
    recorded = agent()
    made = len(server.requests)
    assert [replayed(agent) for _ in range(3)] == [recorded] * 3
    assert len(server.requests) == made == sum(recorded)


def test_deadline_loops_make_the_recorded_number_of_calls_in_threads(log, busy, client):
    def poll(span):
        deadline, calls = time.monotonic() + span, 0
        while time.monotonic() < deadline:
            client.get(busy.url)
            calls += 1
        return calls

    @playhead.agent
    def agent():
        with ThreadPoolExecutor(2) as pool:
            return [*pool.map(poll, [SPAN, SPAN / 2]), poll(SPAN / 2)]

    assert_replays(agent, busy)


@pytest.mark.parametrize("clock", ["monotonic", "loop"])
def test_deadline_loops_make_the_recorded_number_of_calls_in_tasks(log, busy, clock):
    async def poll(client, span):
        now = time.monotonic if clock == "monotonic" else asyncio.get_running_loop().time
        deadline, calls = now() + span, 0
        while now() < deadline:
            await client.get(busy.url)
            calls += 1
        return calls

    @playhead.agent
    async def agent():
        async with httpx.AsyncClient(verify=False) as client:
            return await asyncio.gather(poll(client, SPAN), poll(client, SPAN / 2))

    assert_replays(lambda: asyncio.run(agent()), busy)


@pytest.mark.parametrize("stop", [tenacity.stop_after_delay, tenacity.stop_before_delay])
def test_tenacity_gives_up_after_the_recorded_number_of_attempts(log, busy, client, stop):
    @playhead.agent
    def agent():
        @tenacity.retry(stop=stop(SPAN), wait=tenacity.wait_random(0, 0.04))
        def fetch():
            client.get(busy.url).raise_for_status()

        try:
            fetch()
        except tenacity.RetryError as error:
            return [error.last_attempt.attempt_number]

    assert_replays(agent, busy)


@pytest.mark.parametrize("library", ["backoff", "stamina"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_other_retry_libraries_give_up_when_they_did(log, busy, client, library):
    module = pytest.importorskip(library)
    if library == "backoff":
        retry = module.on_exception(module.constant, httpx.HTTPError, max_time=SPAN, interval=0.01)
    else:
        retry = module.retry(on=httpx.HTTPError, attempts=None, timeout=SPAN, wait_max=0.01)

    @playhead.agent
    def agent():
        calls = []

        @retry
        def fetch():
            calls.append(1)
            client.get(busy.url).raise_for_status()

        with pytest.raises(httpx.HTTPError):
            fetch()
        return calls

    assert_replays(agent, busy)
