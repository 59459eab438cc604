import json

import pytest

from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import decompression, read_spans, write_spans
from tests.exporter.otlp.writers import FIRST, SPANS


@pytest.fixture
def file(tmp_path):
    write_spans(SPANS, tmp_path / "spans", "otlp-json")
    return tmp_path / "spans"


@pytest.mark.parametrize("format", ["otlp-json", "otlp-proto"])
def test_spans_come_back_from_a_file_recognised_by_content(file, format):
    write_spans(iter(SPANS), file, format)
    assert list(read_spans(file)) == SPANS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("start", ["", "\r\n\r\n\n"])
def test_an_untidy_file_gives_the_same_spans(file, encoding, start):
    text = file.read_text("utf-8").replace("\n", "\r\n\r\n").replace("cd" * 8, "CD" * 8)
    file.write_bytes((start + text).encode(encoding))
    assert list(read_spans(file)) == SPANS


def test_one_pretty_printed_document_is_read(file):
    file.write_text(json.dumps(json.loads(file.read_bytes().split(b"\n")[0]), indent=2))
    assert list(read_spans(file)) == [FIRST]


@pytest.mark.parametrize(
    ("format", "place"), [("otlp-json", "line 2"), ("otlp-proto", "message 2")]
)
def test_a_cut_off_end_gives_the_rest_and_a_warning(file, format, place):
    write_spans(SPANS, file, format)
    data = file.read_bytes()
    file.write_bytes(data[: data.rindex("é".encode()) + 1])
    with pytest.warns(UserWarning, match=f"{place} is cut off"):
        assert list(read_spans(file)) == [FIRST]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"hello", "not a span file"),
        (b'{"name": "my-package"}', "JSON, but not a span file"),
        (b'{"resourceSpans": [', "line 1 is cut off"),
        (b'{"resourceSpans": []}\nbroken\n{}', "line 2 is not JSON"),
        (b'{"resourceSpans": [7]}', "OTLP's shape"),
        (b'{"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}', "traceId '' is not 32 hex"),
        (b'{"resourceSpans": ' + b"[" * 200_000, "nested too deeply"),
        (b"\0\0\0\2\x0a\xff", "message 1, it is not OTLP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.usefixtures("full_stack")
def test_a_bad_file_is_refused_with_the_cause(file, content, cause):
    file.write_bytes(content)
    with pytest.raises(PlayheadError, match=cause):
        list(read_spans(file))


def test_a_line_over_the_limit_is_refused(file, monkeypatch):
    monkeypatch.setattr(decompression, "MAX_BATCH", 100)
    with pytest.raises(PlayheadError, match="line 1 is longer"):
        list(read_spans(file))


def test_a_failed_write_keeps_the_earlier_file(file):
    with pytest.raises(ZeroDivisionError):
        write_spans((FIRST if 1 / number else None for number in (1, 0)), file, "otlp-proto")
    assert list(file.parent.iterdir()) == [file]
    assert list(read_spans(file)) == SPANS
