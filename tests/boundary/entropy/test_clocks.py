import asyncio
import logging
import time
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
import uvloop

import playhead
from tests.support.replays import replayed

NUMBERS = ["time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns"]
LOOPS = pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])


def sources():
    return {draws.source for node in playhead.load("last").nodes for draws in node.entropy}


@pytest.fixture
def move_to():
    with pytest.MonkeyPatch.context() as patch:

        def move(zone):
            patch.setenv("TZ", zone)
            time.tzset()

        yield move
    time.tzset()


@pytest.mark.parametrize("name", NUMBERS)
def test_a_clock_is_served_in_the_run_and_real_after_it(log, name):
    @playhead.agent
    def agent():
        return getattr(time, name)(), getattr(time, name)()

    recorded = agent()
    between = getattr(time, name)()

    assert replayed(agent) == recorded
    assert getattr(time, name)() >= between > recorded[0]


def test_a_replay_in_another_time_zone_gives_the_recorded_local_time(log, move_to):
    @playhead.agent
    def agent():
        local = time.localtime()
        return (
            [*local, local.tm_zone, local.tm_gmtoff, *time.localtime(None), *time.gmtime()],
            [time.strftime("%F %T %Z %z"), time.ctime(), time.asctime()],
            [datetime.now(), datetime.today(), date.today()],
        )

    move_to("AAA+12")
    recorded = agent()
    move_to("BBB-14")

    assert replayed(agent) == recorded
    assert recorded[1][0].endswith("AAA -1200")
    assert date.today() != recorded[2][2]


def test_formatting_a_given_time_reads_no_clock(log):
    @playhead.agent
    def agent():
        return time.strftime("%Y", time.gmtime(0)), time.ctime(0), datetime(2020, 1, 1).ctime()

    assert agent()[0] == "1970"
    assert sources() == set()


@pytest.mark.filterwarnings("ignore:datetime.datetime.utcnow")
def test_dates_come_back_as_their_real_types_with_their_zones(log):
    class Stamp(datetime):
        pass

    zones = [UTC, ZoneInfo("Asia/Kathmandu"), timezone(timedelta(hours=-7))]
    seen = []

    @playhead.agent
    def agent():
        aware = [datetime.now(tz=zone) for zone in zones]
        seen.append([*aware, datetime.now(), datetime.utcnow(), date.today(), Stamp.now()])

    agent()
    replayed(agent)

    recorded, served = seen
    assert list(map(repr, served)) == list(map(repr, recorded))
    assert [type(each) for each in served] == [datetime] * 5 + [date, Stamp]
    assert [each.tzinfo for each in served[:3]] == zones


def test_a_librarys_own_reads_are_left_alone(log, caplog):
    @playhead.agent
    def agent():
        logging.getLogger("app").warning("working")

    agent()
    before = time.time()
    replayed(agent)

    assert sources() == set()
    assert caplog.records[-1].created >= before - 0.001


def test_running_out_of_values_is_a_note_and_the_clock_goes_on_from_the_recorded_time(log):
    seen = []

    @playhead.agent
    def agent():
        seen[:] = [time.time() for _ in range(reads)]

    reads = 1
    agent()
    (recorded,) = seen
    reads, before = 2, time.time()
    with playhead.replay("last") as replay:
        agent()

    assert seen[0] == recorded
    assert 0 <= seen[1] - recorded <= time.time() - before
    assert replay.report.proven
    assert ["read time.time more often" in note for note in replay.report.notes] == [True]


@LOOPS
def test_the_loops_clock_keeps_its_differences_and_stays_near_the_real_one(log, run):
    readings = []

    @playhead.tool
    async def slow():
        await asyncio.sleep(0.02)

    @playhead.agent
    async def agent():
        loop = asyncio.get_running_loop()
        readings.append(start := loop.time())
        async with asyncio.timeout_at(start + 60):
            await slow()
        return loop.time() - start, (start + 60) - loop.time()

    recorded = run(agent())
    before = time.monotonic()

    assert replayed(lambda: run(agent())) == recorded
    assert before - 0.01 <= readings[1] <= time.monotonic() + 0.01
    (draws,) = playhead.load("last").root.entropy
    assert len(draws.values) == 3


@LOOPS
def test_a_deadline_on_the_loops_clock_fires_as_it_did(log, run):
    @playhead.tool
    async def stuck():
        await asyncio.sleep(60)

    @playhead.agent
    async def agent():
        try:
            async with asyncio.timeout_at(asyncio.get_running_loop().time() + 0.03):
                await stuck()
        except TimeoutError:
            return "gave up"

    assert run(agent()) == replayed(lambda: run(agent())) == "gave up"
