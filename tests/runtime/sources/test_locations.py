"""Runs in several logs, and in span files that are large or rotated."""

import json
from pathlib import Path

import pytest

import playhead
from playhead.runtime.sources import span_files
from playhead_exporter import otlp
from playhead_exporter.log import Log
from playhead_exporter.log.writer import Writer
from tests.support.commands import command

double = playhead.tool(lambda number: 2 * number, name="double")


@playhead.agent
def agent(number):
    return double(number) // number


def record(log, *numbers):
    playhead.init(log)
    for number in numbers:
        try:
            agent(number)
        except ZeroDivisionError:
            pass
    playhead.flush()
    return [run.id for run in reversed(Log.open(log).runs())]


def listed(*arguments):
    return [run["id"] for run in json.loads(command("runs", "--json", *arguments)[1])]


def spans_of(log, run_id):
    final = {
        span.span_id: span for span in map(otlp.decode_span, Log.open(log).read(run_id).bodies)
    }
    return list(final.values())


@pytest.mark.parametrize("logs", [["fleet/a", "fleet/b"], ["fleet"], ["fleet/a", "fleet"]])
def test_reading_commands_take_several_logs_or_their_folder(logs):
    (first, failed), (last,) = record("fleet/a", 1, 0), record("fleet/b", 3)
    flags = [word for log in logs for word in ("--log", log)]
    assert listed(*flags) == listed(*logs) == [last, failed, first]
    assert (listed(*flags, "--failed"), listed(*flags, "--limit", 1)) == ([failed], [last])
    assert playhead.load("last", log=logs).id == last
    assert playhead.replay(first[:10], log=logs).run(agent) == 2
    command("export", first, "-o", "run.playhead", *flags)
    assert playhead.load("run.playhead").signer == Log.open("fleet/a").heads()[0].key
    with pytest.raises(playhead.PlayheadError, match=r"no run 'abcdef012345' in fleet/a and"):
        playhead.load("abcdef012345", log=logs)


def test_a_run_that_two_logs_share_is_joined_and_counts_as_unsigned():
    (run_id,) = record("whole", 4)
    for name, span in zip("ab", spans_of("whole", run_id), strict=True):
        Writer(Path(name)).append([otlp.encode_data(span)])
    joined, whole = (playhead.load(run_id, log=logs) for logs in (["a", "b"], ["a", "whole"]))
    assert (joined.digest, joined.signer, joined.trusted) == (whole.digest, None, False)
    assert (whole.status, whole.trusted, listed("a", "b")) == ("ok", True, [run_id])


@pytest.mark.parametrize("held", [1, 10_000, 10**9])
def test_a_run_may_go_on_from_one_span_file_into_the_next(monkeypatch, held):
    monkeypatch.setattr(span_files, "_MAX_CACHED_CHARACTERS", held)
    ids = record("log", 1, 0, 2, 3, 4)
    spans = [span for run_id in ids for span in spans_of("log", run_id)]
    Path("archive").mkdir()
    otlp.write_spans(spans[:5], "archive/spans-2026-01-01T00-00-00.000.json", "otlp-json")
    otlp.write_spans(spans[5:], "archive/spans.json", "otlp-proto")
    assert (listed("archive"), listed("archive", "--failed")) == (ids[::-1], [ids[1]])
    assert playhead.load("last", log="archive").id == ids[-1]
    for log in "archive", list(Path("archive").iterdir()):
        assert playhead.load(ids[2][:8], log=log).digest == playhead.load(ids[2], log="log").digest
    with pytest.raises(playhead.PlayheadError, match="holds 5 runs"):
        playhead.load("archive")


def test_a_run_that_cannot_be_read_hides_no_other():
    ids = record("log", 1, 2)
    otlp.write_spans([x for run_id in ids for x in spans_of("log", run_id)], "spans", "otlp-json")
    Path("spans").write_text(Path("spans").read_text().replace('number\\":1}', "number"))
    with pytest.warns(UserWarning, match="cut off"):
        assert listed("spans") == ids[::-1]


def test_the_logs_of_a_fleet_are_verified_and_erased_from_together():
    (first,), (second,) = record("fleet/a", 1), record("fleet/b", 2)
    Path("kept").write_text(command("checkpoint", "--log", "fleet")[1])
    keys = command("keys", "--log", "fleet")[1]
    verify = "verify", "--json", "--key", keys, "--checkpoint", "kept"
    report = json.loads(command(*verify, "fleet/a", "fleet/b", "--links", "--run", second)[1])
    assert (report["holds"], report["runs"], report["covered"]) == (True, 2, report["entries"])
    assert [each["run_id"] for each in report["links"]] == [second]
    assert command(*verify, "fleet/a")[0] == 1
    command("erase", first, "last", "--log", "fleet/a", "--log", "fleet/b", "--yes")
    assert json.loads(command(*verify, "--log", "fleet")[1])["erased"] == [first, second]
