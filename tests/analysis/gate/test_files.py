"""No file is passed over, or written over, in a way that lets a later gate pass."""

import json
import os
from pathlib import Path

import pytest

from playhead_exporter.errors import PlayheadError
from tests.analysis.gate.projects import gate, keep, module, rows
from tests.support.commands import command
from tests.support.programs import write

IDLE = "import playhead\n@playhead.agent\ndef idle(): return 1"


@pytest.fixture
def kept(log):
    keep("idle", module("idle", IDLE).idle)
    return Path("kept/idle.playhead")


def test_a_damaged_recording_is_broken_whatever_its_name(kept):
    Path("kept/cut.bundle").write_bytes(kept.read_bytes()[:-40])
    command("export", "last", "-o", spans := Path("kept/cut.json"), "--format", "otlp-json")
    spans.write_bytes(spans.read_bytes()[:200])
    write("kept/notes.txt", "Kept in May.")
    kept.unlink()
    gate()
    os.rename("report.json", "kept/report.json")

    assert {name: row["status"] for name, row in rows(gate()[1]).items()} == {
        "cut.bundle": "broken",
        "cut.json": "broken",
        "notes.txt": "skipped",
        "report.json": "skipped",
    }


def test_a_gate_that_fails_leaves_its_baseline_alone():
    scenario = {"node": "llm#1", "fault": "timeout", "outcome": "survived"}
    baseline = json.dumps({"recordings": [{"name": "cut", "scenarios": [scenario]}]})
    Path("report.json").write_text(baseline)
    write("kept/cut.playhead", "")

    status, report, output = gate("--baseline", "kept/../report.json")
    assert (status, report) == (1, json.loads(baseline))
    assert "add --no-baseline" in output

    with pytest.raises(PlayheadError, match="destroy the baseline"):
        gate("--baseline", "report.json", "--junit", "report.json")
    assert gate("--baseline", "report.json", "--no-baseline")[1]["passed"] is False


@pytest.mark.parametrize("line", ["gate kept --json-file", "replay last --save"])
def test_no_result_is_written_over_a_bundle(kept, line):
    before = (bundle := kept.rename("kept/idle.bundle")).read_bytes()
    with pytest.raises(PlayheadError, match="Name another file"):
        command(*line.split(), bundle)
    assert bundle.read_bytes() == before


def test_a_divergence_at_the_root_names_no_file_of_playheads(kept):
    write("idle.py", IDLE.replace("return 1", "return 22"))
    reason = rows(gate()[1])["idle"]["reason"]
    assert reason.startswith("Divergence at agent:idle#1\n")
