"""What becomes of each recording, and of each scenario."""

import json
import os
import shlex
from pathlib import Path

import pytest

import playhead
from playhead_exporter.errors import PlayheadError
from tests.analysis.gate.projects import gate, keep, module, outcomes, rows
from tests.support import witness
from tests.support.commands import command
from tests.support.programs import write

DESK = """
    import os, pathlib, playhead

    TODAY = "PLAYHEAD_IN_REPLAY" in os.environ

    @playhead.tool
    def price():
        return 40 if TODAY else 4000

    @playhead.tool
    def nonce():
        return os.urandom(8).hex()

    @playhead.tool
    def page_someone():
        pathlib.Path(os.environ["WITNESS"]).write_text("paged ")

    @playhead.step
    def quote():
        try:
            amount = price()
        except TimeoutError:
            page_someone()
        playhead.check("has a price", bool(amount))

    @playhead.agent
    def desk(case):
        replaying = "PLAYHEAD_IN_REPLAY" in os.environ
        if case == "mixed":
            quote()
        elif case == "unsteady":
            return nonce()
        elif case == "changed":
            return replaying
        elif case == "worse" and replaying:
            raise KeyError("new")
        elif case == "incident" and price() > 100:
            raise KeyError("too much")
"""


def test_each_recording_gets_its_own_row(log, monkeypatch, tmp_path):
    program = module("desk", DESK)
    program.page_someone()
    assert witness.seen() == ["paged"]
    desk = program.desk
    for case in ("mixed", "unsteady", "changed", "worse", "incident"):
        keep(case, desk, case)
    keep("fixed", desk, "incident")
    keep("misspelt", desk, "mixed")
    command("export", "last", "-o", "kept/unsigned.json", "--format", "otlp-json")
    with playhead.run("block"):
        pass
    keep("block", lambda: None)
    with playhead.run("test", tags={"pytest": "test_it.py::test_it"}):
        pass
    keep("test", lambda: None)
    with monkeypatch.context() as stranger:
        stranger.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
        playhead.init(log="other")
        keep("untrusted", desk, "mixed")
    Path("kept/corrupt.playhead").write_bytes(Path("kept/mixed.playhead").read_bytes()[:-40])
    write(
        "pyproject.toml",
        """
        [tool.playhead.recordings]
        fixed = { live = "tool:price", match = "order" }
        unsteady = { live = "tool:nonce", match = "order" }
        worse = { match = "order" }
        misspelt = { liv = "tool" }
        """,
    )

    status, report, output = gate("--min-score", "0")
    found = rows(report)
    expected = {
        "block": ("broken", "has no entry point"),
        "changed": ("broken", "output differs"),
        "corrupt": ("broken", "corrupt.playhead"),
        "fixed": ("holds", ""),
        "incident": ("still_fails", "too much"),
        "misspelt": ("broken", "Did you mean 'live'?"),
        "mixed": ("holds", ""),
        "test": ("skipped", "only pytest"),
        "unsigned.json": ("broken", "is unsigned"),
        "unsteady": ("broken", "do not agree"),
        "untrusted": ("broken", "trusted key"),
        "worse": ("broken", "recorded as a success"),
    }
    assert list(found) == list(expected)
    for name, (state, words) in expected.items():
        assert found[name]["status"] == state, found[name]
        assert words in found[name]["reason"]
        assert f"{name}: " in output
    assert outcomes(found["mixed"]) == {
        "timeout@tool:price#1": "inconclusive",
        "error@tool:price#1": "failed",
        "empty@tool:price#1": "failed",
        "delay@tool:price#1": "survived",
    }
    assert "has a price" in found["mixed"]["scenarios"][2]["reason"]
    assert found["fixed"]["scenarios"] == []
    assert found["fixed"]["command"].endswith("fixed.playhead --live tool:price --match order")
    assert (status, report["score"], report["coverage"]) == (1, 1 / 3, 3 / 4)
    assert len(report["objections"]) == 1
    assert witness.seen() == []

    failure = found["mixed"]["scenarios"][1]
    assert f"\n    {failure['command']}\n" in output
    program, *arguments = shlex.split(failure["command"])
    status, again = command(*arguments)
    assert (program, status) == ("playhead", 1)
    assert failure["reason"] in again


STOCK = """
    import contextlib, os, playhead

    @playhead.tool
    def count(item):
        return 3

    @playhead.agent
    def stock():
        for item in "ab":
            with contextlib.suppress(TimeoutError):
                count(item)
"""


def test_a_seed_gives_one_report_and_a_baseline_keeps_what_survived(log):
    keep("stock", module("stock", STOCK).stock)
    write("pyproject.toml", "[tool.playhead.gate]\nlimit = 4\nmin-score = 0.25\nseed = 1")
    status, first, printed = gate("--jobs", "1", "--seed", "3")
    assert (status, first["seed"], first["limit"]) == (0, 3, 4)
    assert gate("--jobs", "3", "--seed", "3") == (status, first, printed)
    before = outcomes(rows(first)["stock"])
    assert (len(before), rows(first)["stock"]["possible"]) == (4, 8)
    timeouts = [f"stock {name}" for name in before if name.startswith("timeout")]
    assert timeouts

    os.rename("report.json", "baseline.json")
    write("stock.py", STOCK.replace("TimeoutError", "OSError, RuntimeError").replace("OS", "Key"))
    status, report, _ = gate("--baseline", "baseline.json", "--limit", "1", "--min-score", "0")
    assert (status, report["regressions"]) == (1, timeouts)
    assert report["survived"] + report["failed"] == 1


def test_without_a_hash_seed_the_order_of_a_set_is_exposed(log, monkeypatch):
    source = "import playhead\n@playhead.agent\ndef letters(): return list(set('abcdefghijkl'))"
    keep("letters", module("letters", source).letters)
    write("pyproject.toml", "[tool.playhead.recordings.letters]\nmatch = 'order'")
    monkeypatch.delenv("PYTHONHASHSEED")
    assert "do not agree" in rows(gate("--no-fork")[1])["letters"]["reason"]


def test_with_nothing_to_judge_it_does_not_pass():
    os.mkdir("kept")
    status, output = command("gate", "kept", "--min-score", "0", "--min-coverage", "0", "--json")
    report = json.loads(output)
    assert (status, report["passed"], report["score"], report["coverage"]) == (1, False, None, 0)
    assert "nothing to judge" in report["objections"][0]


@pytest.mark.parametrize(
    ("arguments", "table", "words"),
    [
        (["absent"], "", "absent does not exist"),
        ([".", "--min-score", "80"], "", "--min-score must be a number from 0 to 1"),
        ([".", "--min-coverage", "nan"], "", "--min-coverage must be"),
        ([".", "--jobs", "0"], "", "--jobs must be"),
        ([".", "--baseline", "absent.json"], "", "absent.json cannot be read"),
        ([".", "--baseline", "pyproject.toml"], "", "is not a report of the gate"),
        ([".", "--junit", "."], "", "cannot be written to"),
        (["."], "timeout = 'long'", "must be a number of seconds"),
        (["."], "minscore = 1", "Did you mean 'min_score'"),
    ],
)
def test_bad_input_is_named(arguments, table, words):
    write("pyproject.toml", f"[tool.playhead.gate]\n{table}")
    with pytest.raises(PlayheadError, match=words):
        command("gate", *arguments)
