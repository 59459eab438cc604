"""The examples on kept tests and the gate."""

import json
from pathlib import Path

from playhead.analysis.gate import rules
from playhead.runtime.kept_recordings import options_for
from playhead.runtime.settings import project_table
from tests.docs.examples import examples
from tests.docs.shell import quick
from tests.support.programs import python, write


def outcomes(*arguments):
    """Runs pytest, and gives the test files by what became of them."""
    lines = python("-m", "pytest", "-rA", *arguments).stdout.splitlines()
    ended = (line.split() for line in lines if line.startswith(("PASSED ", "FAILED ", "ERROR ")))
    return {Path(words[1].partition("::")[0]).name: words[0] for words in ended}


@examples(
    "docs/guides/test.md",
    keep="playhead keep last refund",
    kept='result.status == "ok"',
    wanted='"refused" in call.output',
)
def test_an_incident_becomes_a_test_that_fails_until_the_fix(keep, kept, wanted, recording, server):
    server.stop()
    keep.run_in_shell()
    assert kept.block.text in Path("tests/test_refund.py").read_text()
    kept.save("tests/test_refund.py", before="import pytest\n")
    wanted.save("tests/test_wanted.py", before="import pytest\n")
    assert outcomes() == {"test_refund.py": "PASSED", "test_wanted.py": "FAILED"}

    Path("app.py").write_text(Path("app.py").read_text().replace("LIMIT = 10_000", "LIMIT = 40"))
    assert outcomes("tests/test_wanted.py") == {"test_wanted.py": "PASSED"}


@examples("docs/guides/test.md", marked="def test_a_greeting")
def test_a_marked_test_is_recorded_once_and_then_needs_no_model(marked, app, server):
    imports = "import pytest\nfrom app import support\n"
    marked.save("tests/test_hello.py", before=imports)
    assert outcomes("--playhead-record=missing") == {"test_hello.py": "PASSED"}
    server.stop()
    assert outcomes() == {"test_hello.py": "PASSED"}


@examples("docs/guides/test.md", table="[tool.playhead.recordings.")
def test_the_options_of_a_recording_are_read(table):
    table.save("pyproject.toml")
    stated = options_for("tests/recordings/refund.playhead").keyword_args
    assert stated == {"live": ["tool:refund"], "match": "order"}


BUY = """
    import playhead

    @playhead.tool
    def stock():
        return {"left": 3}

    @playhead.agent
    def buy():
        try:
            return stock()["left"] > 0
        except TimeoutError:
            return False
"""


@examples("docs/guides/faults.md", failing="The gate does not pass.")
def test_the_gate_fails_an_agent_that_survives_half_of_its_faults(failing, module, log):
    module("buying", BUY).buy()
    quick("keep", "last", "buy")
    [printed] = failing.run_in_shell(status=1)
    assert "The score is 0.500, and must be 0.8." in printed


@examples("docs/guides/faults.md", baseline="--baseline")
def test_a_report_serves_as_the_baseline_of_the_next_gate(baseline, module, log):
    module("buying", BUY.replace("TimeoutError", "Exception")).buy()
    write("pyproject.toml", "[tool.playhead.gate]\nlimit = 1\n")
    quick("keep", "last", "buy")
    baseline.run_in_shell()
    assert json.loads(Path("tests/gate.json").read_text())["survived"] == 1


@examples("docs/reference/gate.md", table="[tool.playhead.gate]")
def test_the_gate_s_settings_are_read_and_are_its_defaults(table):
    table.save("pyproject.toml")
    assert project_table(Path.cwd())[1]["gate"]
    assert rules.resolve(Path.cwd()) == rules.GateRules()
