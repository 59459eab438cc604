"""What is imported when. Each test needs an interpreter in which nothing has been yet."""

import inspect
import pickle
import re
import sys
import typing
from pathlib import Path

import pytest

import playhead
from tests.support.programs import cli, python, write

AGENT = """
    import playhead
    from playhead import Divergence, agent, init, replay, tool

    calls = []

    @tool
    def double(number):
        calls.append(number)
        return 2 * number

    @agent
    def answer():
        return double(21)
"""


@pytest.fixture(autouse=True)
def _agent():
    write("shop.py", AGENT)


def printed(script):
    done = python(write("script.py", script), timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def below(modules, *packages):
    return {name for name in modules if any(f"{name}.".startswith(f"{p}.") for p in packages)}


def test_until_init_only_the_boundary_and_the_envelope_are_imported():
    loaded = printed("""
        import sys
        before = set(sys.modules)
        import shop, playhead

        with playhead.run("block"), playhead.off():
            assert shop.answer() == 42 and playhead.check("sum", True)
        assert playhead.flush() and set(playhead.__all__) <= set(dir(playhead))
        try:
            playhead.aflush().send(None)
        except StopIteration as stop:
            assert stop.value is True
        print(*set(sys.modules) - before)
    """)
    standard = below(loaded, *sys.stdlib_module_names)
    others = set(loaded) - standard - below(loaded, "playhead.boundary", "playhead.envelope")
    assert {name for name in others if not name.startswith("_")} == {
        "shop",
        "playhead",
        "playhead.recorder",
        "playhead.recorder.constants",
        "playhead.replayer",
        "playhead.replayer.divergence",
        "playhead.runtime",
        "playhead.runtime.api",
        "playhead.runtime.sources",
        "playhead.runtime.sources.refs",
        "playhead_exporter",
        "playhead_exporter.errors",
        "playhead_exporter.lazy",
        "playhead_semconv",
    }
    assert not standard & {
        "asyncio",
        "hashlib",
        "ssl",
        "sqlite3",
        "subprocess",
        "importlib.metadata",
    }


def test_init_and_replay_import_all_that_they_need_and_recording_needs_no_replayer():
    recording = printed("""
        import contextlib, sys
        import shop, playhead

        @contextlib.contextmanager
        def nothing_imported():
            before = set(sys.modules)
            yield
            assert set(sys.modules) == before, set(sys.modules) - before

        playhead.init()
        print(*sys.modules)
        with nothing_imported():
            shop.answer()
            assert playhead.flush()
        with playhead.replay("last"), nothing_imported():
            assert shop.answer() == 42
        assert shop.calls == [21]
    """)
    assert below(recording, "playhead.replayer") == {
        "playhead.replayer",
        "playhead.replayer.divergence",
    }
    unused = (
        "playhead_exporter.log.verification.verifier",
        "playhead_exporter.otlp.sources",
        "grpc",
        "rich",
    )
    assert not below(recording, *unused)


def test_a_recorded_command_imports_no_replayer_and_nothing_as_it_exits():
    script = """
        import os, sys
        print(*sys.modules, flush=True)
        sys.addaudithook(lambda event, given: event == "import" and os.write(2, b"imported "))
    """
    done = cli("record", "--", sys.executable, write("script.py", script))
    assert "imported" not in done.stderr
    assert not below(
        done.stdout.split(), "playhead.replayer.replayer", "playhead.runtime.replay_session"
    )


def test_fakes_and_changes_between_import_and_first_use_leave_nothing_behind():
    printed("""
        import os, sys
        from unittest import mock
        import freezegun
        import shop, playhead
        from playhead.boundary import real_time

        os.environ["PYTHONHASHSEED"] = "77"
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        with mock.patch("time.monotonic_ns"), mock.patch("time.time_ns"):
            playhead.init()
        shop.answer()
        with freezegun.freeze_time("2001-01-01"):
            replay = playhead.replay("last")
        with replay:
            assert shop.answer() == 42
        assert shop.calls == [21] and 77 not in replay.recording.root.attributes.values()

        for name, module in list(sys.modules.items()):
            if name.startswith("playhead"):
                for clock in vars(module).keys() & real_time.__all__:
                    assert type(vars(module)[clock]) is type(len), (name, clock)
    """)


def test_no_module_takes_a_clock_that_may_be_a_fake_by_then():
    taking = re.compile(r"^from time import (?!struct_time$)", re.MULTILINE)
    sources = Path(playhead.__file__).parent.rglob("*.py")
    assert [each.name for each in sources if taking.search(each.read_text())] == ["real_time.py"]


def test_a_fork_waits_for_another_threads_import():
    playhead.init()
    with playhead.run("block"):
        pass
    playhead.flush()
    printed("""
        import os, signal, sys, threading, warnings
        import playhead

        warnings.simplefilter("ignore", DeprecationWarning)  # That there is a thread.
        importing, forking = threading.Event(), threading.Event()

        def hold(event, given):
            if event == "import" and given[0] == "playhead.runtime.replay_session":
                importing.set()
            if event == "exec" and importing.is_set():
                forking.wait()

        sys.addaudithook(hold)
        os.register_at_fork(before=forking.set)
        thread = threading.Thread(target=playhead.replay, args=["last"], kwargs={"match": "order"})
        thread.start()
        importing.wait()
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(playhead.Replay.__name__ != "Replay")
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_an_import_that_ends_after_a_fork_has_begun_prints_nothing():
    printed("""
        import logging, os

        def meanwhile():
            import playhead, playhead_exporter.log.storage.connections

        os.register_at_fork(before=meanwhile)
        if (child := os.fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)
    """)


def test_replay_stays_the_function_whatever_is_imported_later():
    printed("""
        import inspect
        import playhead.replayer.faults
        import playhead.replayer.options as options
        from playhead import *

        assert inspect.isfunction(playhead.replay) and replay is playhead.replay
        assert inspect.isclass(Replay) and callable(register_fault)
    """)


def test_the_functions_are_ordinary_ones():
    for function in (playhead.init, playhead.replay, playhead.load, playhead.flush):
        assert pickle.loads(pickle.dumps(function)) is function
        assert inspect.getdoc(function)
    assert inspect.iscoroutinefunction(playhead.aflush)
    assert typing.get_type_hints(playhead.replay)["return"] is playhead.Replay
    assert typing.get_type_hints(playhead.load)["return"] is playhead.Recording
    with pytest.raises(AttributeError, match="has no attribute 'Replayer'"):
        playhead.Replayer  # noqa: B018
