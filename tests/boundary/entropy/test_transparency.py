import copy
import inspect
import io
import pickle
import random
import sys
import time
import uuid
from datetime import date, datetime
from unittest import mock

import numpy as np
import pytest

import playhead
from tests.support.programs import complaints, python, write
from tests.support.replays import replayed

READS = {
    "clock": lambda: time.time(),
    "datetime": lambda: datetime.now(),
    "uuid": lambda: uuid.uuid4(),
    "random": lambda: random.random(),
    "numpy": lambda: np.random.rand(),
    "input": lambda: input(),
}


def hooked():
    return [
        *(time.time, time.monotonic_ns, time.strftime, datetime.now, date.today, uuid.uuid1),
        *(uuid.uuid4, random.random, random.getrandbits, random.gauss, np.random.rand, input),
        np.random.default_rng(1).integers,
    ]


def described(function):
    try:
        signature = str(inspect.signature(function))
    except ValueError:
        signature = None
    return function.__name__, function.__doc__, signature


@pytest.mark.parametrize("switch", READS)
def test_a_switch_takes_out_its_own_hook_and_no_other(switch, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n" * 3))

    @playhead.agent
    def agent():
        for read in READS.values():
            read()

    def sources(**settings):
        playhead.init(**settings)
        agent()
        return {draws.source for draws in playhead.load("last").root.entropy}

    everything, without, again = sources(), sources(disable=[switch]), sources()

    assert len(everything) == len(READS)
    assert again == everything
    (missing,) = everything - without
    assert missing.startswith("time." if switch == "clock" else switch)


def test_switching_off_puts_the_real_functions_back(log):
    playhead.init(disable=READS)

    assert all(map(inspect.isbuiltin, [time.time, datetime.now, random.random, input]))
    assert uuid.uuid4.__code__.co_filename == uuid.__file__


def test_hooked_functions_keep_their_names_and_signatures():
    playhead.init(disable=READS)
    plain = list(map(described, hooked()))
    playhead.init()

    assert list(map(described, hooked())) == plain


def test_hooked_functions_and_their_originals_pickle_and_copy():
    playhead.init(disable=READS)
    originals = hooked()
    playhead.init()

    for function in originals + hooked():
        assert pickle.loads(pickle.dumps(function)).__name__ == function.__name__
        assert copy.deepcopy(function).__name__ == function.__name__
    assert pickle.loads(pickle.dumps(time.time)) is time.time


def test_a_table_keyed_by_an_original_still_finds_it():
    playhead.init(disable=READS)
    table = dict.fromkeys([time.time, random.random, np.random.rand])
    playhead.init()

    assert {time.time, random.random, np.random.rand} == table.keys()


def test_a_hooked_function_does_not_bind_as_a_class_attribute(log):
    class Settings:
        clock, now, draw = time.time, datetime.now, random.random

    settings = Settings()

    assert [type(f()) for f in (settings.clock, settings.now, settings.draw)] == [
        float,
        datetime,
        float,
    ]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="utcnow is not deprecated yet")
def test_utcnow_warns_its_caller_as_it_does_without_playhead():
    def warning(**settings):
        playhead.init(**settings)
        with pytest.warns(DeprecationWarning, match="utcnow") as caught:
            datetime.utcnow()
        return [(str(each.message), each.filename, each.lineno) for each in caught]

    assert warning(disable=["datetime"]) == warning()


def test_a_clock_can_be_read_with_no_python_caller_and_as_the_process_exits():
    program = """
        import atexit, datetime, os, random, time

        class Last:
            def __del__(self, reads=(time.time, datetime.datetime.now, random.random), w=os.write):
                w(1, b"%d" % len([read() for read in reads]))

        os.last = Last()
        atexit.register(time.time)
    """
    done = python("-m", "playhead", "record", "--", sys.executable, write("app.py", program))

    assert done.stdout == "3"
    assert "Exception" not in done.stderr


def test_a_mock_wins_in_a_replay_and_the_hook_comes_back_after_it(log):
    seen = []

    @playhead.agent
    def agent():
        seen.append((time.time(), uuid.uuid4(), random.random()))

    agent()
    with (
        mock.patch("time.time", autospec=True, return_value=1.0),
        mock.patch("uuid.uuid4", autospec=True, return_value="id"),
        mock.patch("random.random", return_value=0.5),
    ):
        replayed(agent)
    replayed(agent)

    assert seen[1:] == [(1.0, "id", 0.5), seen[0]]


FAKES = {
    "unittest.mock": 'patch("time.time", lambda: 1e9)',
    "freezegun": 'freeze_time("2001-09-09 01:46:40")',
    "time_machine": "travel(1e9, tick=False)",
}

FAKED = """
    import contextlib, time, playhead
    from datetime import datetime, UTC
    from time import time as now

    @playhead.agent
    def agent():
        seen.append((time.time(), now(), datetime.now(UTC).timestamp()))

    order, seen = {order!r}, []
    if order == "hooks first":
        playhead.init()
    import {library}
    fake = lambda: {library}.{fake}
    with fake() if order == "hooks under the fake" else contextlib.nullcontext():
        playhead.init()
    agent()
    with fake(), playhead.replay("last"):
        agent()
    with playhead.replay("last"):
        agent()
    assert seen[1][:{faked}] == (1e9,) * {faked}, seen
    assert seen[2] == seen[0] and min(seen[0]) > 1.5e9, seen
"""


@pytest.mark.parametrize("order", ["hooks first", "fake first", "hooks under the fake"])
@pytest.mark.parametrize("library", FAKES)
def test_a_fake_clock_works_whichever_came_first(library, order):
    pytest.importorskip(library)
    faked = 1 if library == "unittest.mock" else 3
    program = FAKED.format(library=library, fake=FAKES[library], order=order, faked=faked)

    done = python(write("app.py", program))

    assert (done.returncode, complaints(done)) == (0, "")
