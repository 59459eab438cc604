"""Recorded text stays text in every report."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from playhead.analysis.gate import plan, reports, verdicts
from playhead.analysis.gate.plan import ScenarioKey
from playhead.analysis.gate.recordings import KeptRecording
from playhead.analysis.gate.results import GateResult, Row, Scenario
from playhead.analysis.gate.rules import GateRules
from playhead.cli.reports import gate_table
from playhead.envelope.difference import printable
from playhead.process.pool import JobResult, ProcessExit
from playhead.replayer.options import Options
from playhead.replayer.report import Report
from playhead.runtime.kept_recordings import KeptOptions

ODD = "a|b <img src=x> [link](http://x) **c** _d_ ``` \\ &amp; ]]> [red] \x1b[2J\x00\ud800 'e\""
FAILED = Scenario(f"tool:{ODD}#1", "timeout", "failed", ODD, f"playhead replay {ODD}")
VERDICT = GateResult(
    GateRules(),
    (
        Row(ODD, "holds", scenarios=(FAILED, Scenario("llm#1", "delay", "survived", "", ""))),
        Row(f"{ODD}2", "broken", f"{ODD}\n\n# heading\n\uffff", ODD),
        Row("incident", "still_fails", "KeyError"),
    ),
)


def test_json_holds_the_text_as_it_is():
    report = json.loads(json.dumps(reports.as_json(VERDICT)).encode())
    assert (report["score"], report["coverage"]) == (0.5, 1)
    assert report["recordings"][0]["scenarios"][0]["reason"] == ODD


def test_junit_parses_and_counts():
    top = ElementTree.fromstring(reports.as_junit(VERDICT).encode())
    totals = {name: top.get(name) for name in ("tests", "failures", "errors", "skipped")}
    assert totals == {"tests": "6", "failures": "2", "errors": "1", "skipped": "1"}
    assert top[1].find("testcase/failure").get("message") == printable(ODD)


def test_markdown_renders_the_text_and_no_markup_of_its_own():
    tokens = MarkdownIt("commonmark").enable("table").parse(reports.as_markdown(VERDICT))
    inline = [child for token in tokens for child in token.children or ()]
    assert {each.type for each in inline} == {"text", "strong_open", "strong_close", "html_inline"}
    assert {each.content for each in inline if each.type == "html_inline"} == {"<br>"}
    assert printable(FAILED.node) in [each.content for each in inline]
    assert sum(token.type == "td_open" for token in tokens) == 2 * 3
    assert f"{printable(FAILED.command)}\n" in [t.content for t in tokens if t.type == "fence"]


def test_the_terminal_gets_no_control_character(capsys):
    gate_table.show(VERDICT)
    printed = capsys.readouterr().out
    assert "\x1b" not in printed
    assert printable(FAILED.command) in printed


def test_a_command_holds_the_folder_the_path_and_every_option(tmp_path):
    kept = KeptOptions(Options(), ("node", "a b"), tmp_path / "app", (tmp_path,), env={"A": "b c"})
    options = Options(override={"tool:x": "it's"}, ignore=("a[*]",), faults=("error@tool:y#1",))
    line = KeptRecording("n", tmp_path / "n.playhead", kept, Path.cwd()).shell_command(options)
    assert shlex.split(line.strip("()")) == [
        *("cd", "app", "&&", "A=b c", "PYTHONPATH=..", "playhead", "replay", "../n.playhead"),
        *("--override", 'tool:x="it\'s"', "--ignore", "a[*]", "--fault", "error@tool:y#1"),
        *("--", "node", "a b"),
    ]


@pytest.mark.parametrize(
    ("injected", "outcome"),
    [((), "inconclusive"), (("error@llm#2",), "inconclusive"), (("error@llm#1",), "survived")],
)
def test_a_fault_that_was_never_reached_has_not_been_survived(injected, outcome):
    done = JobResult(Report(object(), injected=injected), None, ProcessExit(0))
    assert verdicts.outcome(done, "error@llm#1")[0] == outcome


@pytest.mark.parametrize(
    ("survived", "failed", "inconclusive", "passes"),
    [(4, 1, 5, True), (4, 1, 6, False), (79, 20, 0, False), (0, 0, 3, False)],
)
def test_the_thresholds(survived, failed, inconclusive, passes):
    ends = ["survived"] * survived + ["failed"] * failed + ["inconclusive"] * inconclusive
    row = Row("a", "holds", scenarios=tuple(Scenario("llm#1", "x", end, "", "") for end in ends))
    assert GateResult(GateRules(), (row, Row("b", "still_fails"))).passed is passes


def test_the_seed_picks_the_scenarios():
    cells = [ScenarioKey(f"llm#{number}", "timeout") for number in range(100)]
    assert plan.sample(cells, "a", 0, 10) != plan.sample(cells, "a", 1, 10)
    assert plan.sample(cells, "a", 0, 10) < plan.sample(cells[::-1], "a", 0, 11)
    assert plan.sample(cells, "a", 0, 0) == set(cells)
