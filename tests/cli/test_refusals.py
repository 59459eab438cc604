"""What cannot be done gets status 2, a cause and a remedy, and changes nothing."""

import os
import shlex
from pathlib import Path

import pytest

from tests.cli.shop import export_bundle
from tests.support.programs import PYTHON, cli, write

RECORD = f"record --strict --log {{}} -- {shlex.quote(PYTHON)} shop.py 40"


def files():
    # SQLite makes and rewrites the other two even to read, and they then hold no data.
    return {
        path: path.read_bytes()
        for path in Path().rglob("*")
        if path.is_file() and not path.name.endswith("-shm") and path.stat().st_size
    }


def assert_refused(line, cause, remedy):
    before = files()

    done = cli(*shlex.split(line), status=2)

    assert cause in done.stderr
    assert remedy in done.stderr
    assert "Traceback" not in done.stderr
    assert done.stdout == ""
    assert files() == before


@pytest.mark.parametrize("line", ["show {}", "replay {}", "export {} -o out"])
@pytest.mark.parametrize("run", ["0123456789ab", "yesterday"])
def test_an_unknown_run_is_refused(runs, line, run):
    assert_refused(line.format(run), run, "playhead runs")


@pytest.mark.parametrize(
    "line",
    [
        "runs --log {}",
        "show last --log {}",
        "replay last --log {}",
        "export last -o out --log {}",
        "verify {}",
    ],
)
def test_a_folder_that_is_no_log_is_refused(runs, line):
    write("photos/list.txt", "cat")

    assert_refused(line.format("photos"), "photos is not a Playhead log", "--log")
    assert os.listdir("photos") == ["list.txt"]


def test_a_missing_log_is_not_made_by_reading_it():
    assert_refused("runs", "no log", "playhead record")
    assert os.listdir() == []


def test_record_leaves_a_file_that_is_no_database_alone(runs):
    write("other/log.db", "Some other program wrote this.")

    said = cli(*shlex.split(RECORD.format("other")), status=2).stderr

    assert "other/log.db: file is not a database" in said
    assert Path("other/log.db").read_text() == "Some other program wrote this."


@pytest.mark.parametrize(
    "line", ["runs {}", "show {}", "replay {}", "export {} -o out", "verify {}"]
)
def test_a_cut_off_bundle_is_refused(runs, line):
    bundle = Path(export_bundle(runs.agent))
    bundle.write_bytes(bundle.read_bytes()[:-100])

    assert_refused(line.format(bundle), "cut off", "again")


@pytest.mark.parametrize(
    "line", ["show last {}", "replay last --live {}", "replay last --ignore {} --save out"]
)
def test_a_selector_that_matches_nothing_is_refused(runs, line):
    assert_refused(line.format("tool:refnud"), "tool:refnud", "tool:refund")


def test_a_log_below_a_file_stops_record_before_its_command_starts(runs):
    assert_refused(RECORD.format("shop.py/log"), "shop.py is not a writable folder", "another log")


def test_a_read_only_log_stops_record_before_its_command_starts(runs):
    for path in (*Path(".playhead").iterdir(), Path(".playhead")):
        path.chmod(0o555)
    if os.access(".playhead", os.W_OK):
        pytest.skip("this user can write anywhere")

    assert_refused(RECORD.format(".playhead"), "not a writable folder", "another log")


@pytest.mark.parametrize("line", ["export last -o {}", "replay last --save {}"])
@pytest.mark.parametrize(
    ("target", "cause"), [("shop.py/out", "does not exist"), (".playhead/log.db", "would change")]
)
def test_a_file_that_cannot_or_must_not_be_written_is_refused(runs, line, target, cause):
    assert_refused(line.format(target), cause, "Name a")
