"""A run that went to a backend and came back is the run that was recorded."""

import json

import pytest

import playhead
from playhead_exporter.otlp import read_spans
from tests.exporter.otlp import downloads
from tests.support.commands import command


@pytest.mark.parametrize("download", [downloads.jaeger, downloads.phoenix])
def test_a_download_replays_to_the_recorded_digest(tmp_path, download):
    paid = []

    @playhead.tool
    def pay(amount):
        paid.append(amount)
        return {"sent": amount, "to": ["é"]}

    @playhead.agent
    def support(amount):
        playhead.note("plan", ["pay", amount])
        return pay(amount), pay(amount + 1)

    playhead.init()
    answer = support(40)
    recorded = playhead.load("last")
    command("export", "last", "--format", "otlp-json", "-o", tmp_path / "sent")
    file = tmp_path / "download"
    file.write_text(json.dumps(download(list(read_spans(tmp_path / "sent")))))

    with playhead.replay(file) as replay:
        assert support(40) == answer

    assert (replay.report.result.digest, paid) == (recorded.digest, [40, 41])
