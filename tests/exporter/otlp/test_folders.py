import gzip
import os
from dataclasses import replace

import pytest

from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import is_span_folder, read_spans
from tests.exporter.otlp.writers import FIRST, FRAMINGS

pytestmark = pytest.mark.filterwarnings("error")

OLDEST_FIRST = {
    "spans-2026-01-02T23-00-00.000.json": "json",
    "spans-2026-01-03T01-00-00.000-size.json.gz": "json, gzip",
    "spans-2026-01-03T02-00-00.000-size.json": "proto, zstd each",
    "spans.json": "json",
}
SPANS = [replace(FIRST, name=name) for name in OLDEST_FIRST]


def fill_with_other_things(folder):
    (folder / ".spans.json.swp").write_bytes(FRAMINGS["json"]([FIRST]))
    (folder / "README.md").write_text('Each line starts with {"resourceSpans": [')
    (folder / "package.json").write_text('{"name": "x", // no JSON\n}')
    (folder / "weather.json").write_text('{"observations": [{"rain": 3}]}')
    (folder / "notes.gz").write_bytes(gzip.compress(b"notes"))
    (folder / "empty").touch()
    (folder / "older").mkdir()
    (folder / "dangling").symlink_to("nowhere")
    os.mkfifo(folder / "pipe")


@pytest.fixture
def folder(tmp_path):
    # As after a copy, the files' own times say nothing.
    for span in reversed(SPANS):
        (tmp_path / span.name).write_bytes(FRAMINGS[OLDEST_FIRST[span.name]]([span]))
    fill_with_other_things(tmp_path)
    return tmp_path


def test_rotated_files_are_read_oldest_first_and_others_left_alone(folder):
    assert is_span_folder(folder)
    assert list(read_spans(folder)) == SPANS


def test_a_folder_without_spans_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("notes")
    assert not any(map(is_span_folder, [tmp_path, tmp_path / "notes.txt", tmp_path / "absent"]))
    with pytest.raises(PlayheadError, match="no span file"):
        list(read_spans(tmp_path))


@pytest.mark.parametrize("size", [5, 200])
def test_a_newest_file_that_has_no_whole_line_yet_gives_a_warning(folder, size):
    os.truncate(folder / "spans.json", size)
    with pytest.warns(UserWarning, match="spans.json: line 1 is cut off"):
        assert list(read_spans(folder)) == SPANS[:-1]


def test_a_rotated_file_whose_start_is_damaged_is_named(folder):
    (folder / SPANS[0].name).write_bytes(b"???" + FRAMINGS["json"]([FIRST]))
    with pytest.warns(UserWarning, match="23-00-00.000.json: it is not a span file"):
        assert list(read_spans(folder)) == SPANS[1:]
