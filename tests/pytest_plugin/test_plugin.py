"""The marker, the fixture and the options, in a user's project."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import playhead
from tests.pytest_plugin.project import (
    SHOP,
    enter_project,
    files_in,
    own_imports,
    plain_pytest,
    quick_pytest,
    stop_recording,
)
from tests.support import witness
from tests.support.commands import command
from tests.support.programs import write

RECORDINGS = Path("tests/recordings")
PEERS = Path(sys.prefix, "peers")
HEAD = "import pytest\nimport playhead\nfrom shop import *\n"
needs_peers = pytest.mark.skipif(not PEERS.exists(), reason="needs what `make test` installs")


def write_tests(source, name="tests/test_shop.py"):
    Path(write(name, source)).write_text(HEAD + Path(name).read_text())


@pytest.fixture(autouse=True)
def project(config):
    enter_project()
    write("shop.py", SHOP), write("conftest.py", "")


@pytest.fixture
def kept():
    """`support(40)`, as the recording `refund`."""
    with own_imports():
        playhead.init()
        __import__("shop").support(40)
        stop_recording()
    command("keep", "last", "refund")
    witness.seen()


def test_a_missing_recording_fails_with_how_to_record_and_nothing_runs():
    write_tests("""
        @pytest.mark.playhead
        def test_it():
            assert support(1) == "sent 1"
    """)

    failure = quick_pytest().outcomes["test_it"]
    assert "no recording tests/recordings/test_shop.test_it.playhead" in failure
    assert "pytest --playhead-record=missing tests/test_shop.py::test_it" in failure
    assert witness.seen() == []

    for flag, paid in [("missing", ["1"]), ("missing", []), ("none", []), ("all", ["1"])]:
        assert quick_pytest(f"--playhead-record={flag}").outcomes == {"test_it": ""}
        assert witness.seen() == paid


def test_the_fixture_gives_the_result_and_the_markers_options_win_over_the_files(kept):
    write("pyproject.toml", '[tool.playhead.recordings.refund]\nmatch = "order"')
    write_tests("""
        pytestmark = pytest.mark.playhead("refund")

        def test_stale(playhead_replay):
            assert support(41) == "sent 40"
            assert playhead_replay.result.select("tool")[0].source == "stale"

        @pytest.mark.playhead(match="strict")
        def test_strict():
            support(41)

        @pytest.mark.playhead(live="tool:refund")
        def test_live(playhead_replay):
            assert playhead_replay.run() == "sent 40"
            assert playhead_replay.report.let_through

        @pytest.mark.playhead(override={"tool:refund": "refused"})
        def test_override(playhead_replay):
            assert playhead_replay.rerun().output == "refused"

        @pytest.mark.playhead(override={"tool:refund": KeyError("down")})
        def test_new_failure(playhead_replay):
            playhead_replay.rerun()

        def test_call_after_the_end(playhead_replay):
            playhead_replay.rerun()
            refund(99)

        @pytest.mark.playhead(lvie="tool")
        def test_typo():
            refund(99)
    """)

    session = quick_pytest()

    wrong = {"test_strict", "test_new_failure", "test_call_after_the_end", "test_typo"}
    assert session.failed() == wrong, session.output
    assert "Did you mean 'live'?" in session.outcomes["test_typo"]
    assert "KeyError: 'down'" in session.outcomes["test_new_failure"]
    assert witness.seen() == ["40"]


def test_a_divergence_reads_as_an_assertion_failure_with_the_users_frames_alone(kept):
    write_tests("""
        pytestmark = pytest.mark.playhead("refund")

        def test_other_call():
            refund(41)

        def test_no_call():
            pass

        def test_swallowed():
            try:
                support(41)
            except BaseException:
                pass

        def test_own_assertion():
            assert 1 + 1 == 3

        def test_skipped():
            pytest.skip()
    """)

    outcomes = quick_pytest().outcomes

    for name in ("test_other_call", "test_no_call", "test_swallowed"):
        assert "E   " in outcomes[name]
        assert "playhead.Divergence: Divergence at" in outcomes[name]
        assert "tests/test_shop.py:" in outcomes[name]
        assert not any(each in outcomes[name] for each in ("sdk/", "site-packages", "Unwind"))
    assert ">       refund(41)" in outcomes["test_other_call"]
    assert "assert (1 + 1) == 3" in outcomes["test_own_assertion"]
    assert "Divergence" not in outcomes["test_own_assertion"]
    assert outcomes["test_skipped"] == "skipped"


def test_a_corrupt_recording_or_wrong_options_fail_their_own_test_by_name(kept):
    whole = (RECORDINGS / "refund.playhead").read_bytes()
    flipped = whole[:-40] + bytes([whole[-40] ^ 1]) + whole[-39:]
    broken = {"cut": whole[:200], "flipped": flipped, "empty": b"", "text": b"<<<<<<< HEAD\n"}
    for name, data in {**broken, "typo": whole}.items():
        (RECORDINGS / f"{name}.playhead").write_bytes(data)
        write_tests(
            f"@pytest.mark.playhead('{name}')\ndef test_{name}(): support(40)",
            f"tests/test_{name}.py",
        )
    write("pyproject.toml", "[tool.playhead.recordings.typo]\nmacth = 'order'")

    outcomes = quick_pytest().outcomes

    assert outcomes["test_refund"] == ""
    for name in broken:
        assert f"tests/recordings/{name}.playhead cannot be read" in outcomes[f"test_{name}"]
    assert "[tool.playhead.recordings.typo]" in outcomes["test_typo"]
    assert witness.seen() == []


def test_the_last_good_recording_stays_when_recording_again_fails_half_way(kept):
    write_tests("""
        @pytest.mark.playhead
        def test_it():
            support(1), support(2)
    """)
    quick_pytest("--playhead-record=missing")
    before = files_in(RECORDINGS)
    write("shop.py", SHOP.replace("calls.append(amount)", "assert amount == 1"))

    assert quick_pytest("--playhead-record=all").failed() == {"test_it", "test_refund"}

    assert files_in(RECORDINGS) == before
    assert quick_pytest().status == 0


def test_recording_all_renews_a_kept_run_from_its_input_but_spares_a_test_of_a_fix(kept):
    shutil.copy(RECORDINGS / "refund.playhead", RECORDINGS / "incident.playhead")
    write_tests("""
        @pytest.mark.playhead("incident", match="order")
        def test_fix(playhead_replay):
            assert playhead_replay.rerun().output == "sent 40"
    """)
    write("shop.py", SHOP.replace("sent", "paid"))

    assert quick_pytest("--playhead-record=all").status == 0

    assert witness.seen() == ["40"]
    assert playhead.load(RECORDINGS / "refund.playhead").output == "paid 40"
    assert playhead.load(RECORDINGS / "incident.playhead").output == "sent 40"
    assert quick_pytest().status == 0


def test_each_case_of_a_parameter_gets_its_own_file_inside_the_folder():
    cases = ["a/b", "a_b", "a\\b", "../../up", "..", ".", "A/B", "x" * 300, "x" * 299 + "y", "é\0"]
    write_tests(f"""
        @pytest.mark.playhead
        @pytest.mark.parametrize("case", {cases})
        def test_it(case):
            support(len(case)), support(ascii(case))
    """)
    before = set(files_in())

    assert quick_pytest("--playhead-record=missing", "-p", "no:cacheprovider").status == 0

    witness.seen()
    new = {Path(each) for each in files_in().keys() - before} - {RECORDINGS, Path("playhead.keys")}
    assert {each.parent for each in new} == {RECORDINGS}
    assert len({each.name.lower() for each in new}) == len(cases)
    assert quick_pytest().status == 0
    assert witness.seen() == []


@needs_peers
def test_async_tests_record_and_replay_under_xdist(kept, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PEERS))
    monkeypatch.syspath_prepend(PEERS)
    write("pytest.ini", "[pytest]\nasyncio_default_fixture_loop_scope = function")
    write_tests("""
        import unittest

        @pytest.fixture
        def anyio_backend():
            return "asyncio"

        @pytest.mark.asyncio
        @pytest.mark.playhead
        async def test_asyncio(playhead_replay):
            assert await support_async(1) == "sent 1"
            assert playhead_replay.result.select("tool")[0].output == "sent 1"

        @pytest.mark.anyio
        @pytest.mark.playhead
        async def test_anyio():
            assert await support_async(2) == "sent 2"

        @pytest.mark.anyio
        @pytest.mark.playhead("refund")
        async def test_rerun(playhead_replay):
            assert (await playhead_replay.rerun()).output == "sent 40"

        @pytest.mark.playhead
        class TestCases(unittest.IsolatedAsyncioTestCase):
            async def test_unittest(self):
                assert await support_async(3) == "sent 3"
    """)
    shutil.copy(RECORDINGS / "refund.playhead", RECORDINGS / "stray.playhead")

    session = plain_pytest(
        "-n2",
        "--playhead-record=missing",
        "--playhead-unused",
        "-Werror",
        only=["xdist", "asyncio", "anyio"],
    )
    assert (session.status, len(session.outcomes)) == (0, 5), session.output
    assert sorted(witness.seen()) == ["1", "2", "3"]
    assert unused(session) == ["tests/recordings/stray.playhead"]

    session = quick_pytest("-p", "pytest_asyncio.plugin", "-p", "anyio.pytest_plugin")
    assert (session.status, witness.seen()) == (0, []), session.output


@needs_peers
@pytest.mark.parametrize("peer", ["recording", "cassetter"])
def test_a_peer_plugin_keeps_its_options_and_fixtures(kept, server, monkeypatch, peer):
    write_tests(f"""
        import requests

        @pytest.mark.vcr
        def test_theirs(request, vcr):
            assert request.config.pluginmanager.has_plugin("{peer}")
            assert requests.get("{server.url}").ok

        @pytest.mark.playhead
        def test_ours():
            assert requests.get("{server.url}").ok
    """)
    monkeypatch.setenv("PYTHONPATH", str(PEERS))

    session = plain_pytest("--record-mode=once", "--playhead-record=missing", only=[peer])

    assert (session.status, len(session.outcomes), witness.seen()) == (0, 3, []), session.output
    assert len(list(Path("tests/cassettes").rglob("test_theirs.*"))) == 1
    assert playhead.load(RECORDINGS / "test_shop.test_ours.playhead").select("http")


def unused(session):
    lines = session.output.partition(" unused recordings ")[2].splitlines()[1:]
    return [line for line in lines if line.startswith(("tests/", "Not listed", "None"))]


def test_unused_recordings_are_listed_only_where_all_the_tests_were_seen(kept):
    for name in ("stray", "skipped", "direct"):
        shutil.copy(RECORDINGS / "refund.playhead", RECORDINGS / f"{name}.playhead")
    write_tests("""
        @pytest.mark.skip
        @pytest.mark.playhead("skipped")
        def test_skipped(): ...

        def test_direct():
            assert playhead.load("tests/recordings/direct.playhead")
    """)

    for arguments in ([], ["tests"], ["-k", "direct"], ["--collect-only", "-q"]):
        listed = unused(quick_pytest("--playhead-unused", *arguments))
        assert [each for each in listed if "::" not in each] == ["tests/recordings/stray.playhead"]
    for arguments in (["tests/test_shop.py"], ["--ignore=tests/test_refund.py"]):
        assert unused(quick_pytest("--playhead-unused", *arguments))[0].startswith("Not listed")
    write("tests/test_refund.py", "import pytest\npytest.importorskip('absent')")
    assert "test_refund.py was skipped" in unused(quick_pytest("--playhead-unused"))[0]


def test_placeholder_keys_reach_imports_and_replays_but_no_other_test(kept):
    write("client.py", "import os\nKEY = os.environ['OPENAI_API_KEY']")
    write("other_client.py", "import os\nKEY = os.environ['ANTHROPIC_API_KEY']")
    write("conftest.py", "import client")
    write(".env", "GEMINI_API_KEY=mine")
    write_tests("""
        import os
        import other_client

        AT_IMPORT = dict(os.environ)

        @pytest.fixture
        def built():
            return os.environ["OPENAI_API_KEY"]

        @pytest.mark.playhead("refund")
        def test_replayed(built):
            support(40)

        @pytest.mark.skipif(not os.getenv("OPENAI_API_KEY"), reason="live")
        def test_live(): ...

        def test_other():
            assert not {"OPENAI_API_KEY", "AWS_DEFAULT_REGION"} & set(os.environ)
            assert "GEMINI_API_KEY" not in AT_IMPORT
    """)

    session = quick_pytest()

    assert (session.status, session.outcomes["test_live"]) == (0, "skipped"), session.output
    assert "OPENAI_API_KEY" not in os.environ


def test_a_project_that_does_not_use_the_plugin_never_imports_playhead():
    source = """
        import os, sys

        AT_IMPORT = dict(os.environ)

        def test_it(request):
            assert request.config.pluginmanager.has_plugin("playhead")
            assert "playhead" not in sys.modules and "playhead_exporter" not in sys.modules
            assert "OPENAI_API_KEY" not in {**AT_IMPORT, **os.environ}
    """
    write("tests/test_plain.py", source)

    assert plain_pytest().outcomes == {"test_it": ""}
