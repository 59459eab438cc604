import json
from pathlib import Path

import pytest

import playhead
from tests.support.programs import cli, cli_json


@pytest.mark.parametrize("format", ["bundle", "otlp-json", "otlp-proto"])
def test_each_format_is_read_back_by_what_it_holds(runs, format):
    report = cli_json("export", runs.agent, "-o", "file.txt", "--format", format)

    assert report == {"id": runs.agent, "file": "file.txt", "format": format}
    shown = cli_json("show", "file.txt")
    assert (shown["id"], shown["digest"]) == (runs.agent, playhead.load(runs.agent).digest)
    assert [node["output"] for node in shown["nodes"]] == ["notified", "sent 40", "notified"]
    assert shown["trusted"] == (format == "bundle")


def test_the_default_is_a_bundle_that_verifies_without_its_log(runs):
    cli("export", "last", "-o", "run.playhead")
    Path(".playhead").rename("gone")

    report = cli_json("verify", "run.playhead")

    assert (report["holds"], report["kind"], report["runs"]) == (True, "bundle", 1)


def test_a_span_file_has_content_and_cannot_become_a_bundle(runs):
    cli("export", "last", "-o", "spans.json", "--format", "otlp-json")

    stated = [
        attribute
        for line in Path("spans.json").read_text().splitlines()
        for span in json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]
        for attribute in span["attributes"]
    ]
    assert {"key": "gen_ai.tool.call.result", "value": {"stringValue": '"sent 40"'}} in stated
    assert "unsigned" in cli("export", "spans.json", "-o", "run.playhead", status=2).stderr
    assert not Path("run.playhead").exists()


def test_a_reader_exports_and_keeps_a_finished_run_with_no_private_key(runs, stranger):
    signer, before = playhead.load("last").signer, Path(".playhead/log.db").read_bytes()

    assert "no signed list" in cli("export", "last", "-o", "run.playhead", env=stranger).stderr

    assert cli_json("verify", "run.playhead", "--key", signer, env=stranger)["holds"]
    assert (
        "not recorded under a trusted key"
        in cli("replay", "run.playhead", env=stranger, status=2).stderr
    )
    cli("keep", "last", "incident", "--trust", env=stranger)
    assert cli_json("replay", "tests/recordings/incident.playhead", env=stranger)["proven"]
    assert Path(".playhead/log.db").read_bytes() == before
    assert not list(Path(stranger["XDG_CONFIG_HOME"]).rglob("*.pem"))
