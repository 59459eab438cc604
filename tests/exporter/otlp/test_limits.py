import gzip
import subprocess
import sys
from dataclasses import replace

import pytest
import zstandard

from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import bounded, decompression, json_documents
from tests.exporter.otlp.writers import FIRST, FRAMINGS, framed, lines

UNDER_A_CAP = """
import resource, sys
from playhead_exporter.otlp import read_spans

with open("/proc/self/statm") as sizes:
    cap = int(sizes.read().split()[0]) * resource.getpagesize() + (16 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    print([span.name for span in read_spans(path, containing="77" * 16)])
    print(sum(1 for _ in read_spans(path)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is set through /proc")
def test_a_file_of_three_times_the_memory_is_searched_and_read(tmp_path):
    large = replace(FIRST, attributes={"text": "x" * (128 << 10)})
    wanted = replace(FIRST, trace_id="77" * 16, name="wanted")
    paths = [tmp_path / name for name in ("json", "proto", "json, zstd stream")]
    for path in paths:
        write = FRAMINGS[path.name]
        path.write_bytes(write([large]) * 400 + write([wanted]))

    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True)

    assert done.stdout.decode().split() == ["['wanted']", "401"] * 3, done.stderr
    for path in paths:
        path.unlink()


@pytest.mark.parametrize(
    ("bomb", "cause"),
    [
        (lambda: gzip.compress(b'{"a":"' + b"x" * (2 << 20)), "line 1 is longer than 1 MiB"),
        (lambda: zstandard.compress(b"[\n" + b"1,\n" * (1 << 20)), "line 1 is longer than 1 MiB"),
        (lambda: framed([zstandard.compress(bytes(2 << 20))]), "expands to over 1 MiB"),
        (lambda: zstandard.compress(b"\x01\0\0\0\x0a"), "larger than 1 MiB"),
        (lambda: zstandard.compress(lines([FIRST])[0] + b"\n" * (9 << 20)), "1000 times"),
    ],
)
def test_a_small_file_cannot_expand_without_limit(read, monkeypatch, bomb, cause):
    monkeypatch.setattr(decompression, "SMALL_FILE_BATCH", 1 << 20)
    monkeypatch.setattr(decompression, "SMALL_FILE_TOTAL", 4 << 20)
    with pytest.raises(PlayheadError, match=cause):
        read(bomb())


def test_values_are_counted_before_they_are_built_and_text_is_not(read, monkeypatch):
    monkeypatch.setattr(json_documents, "MAX_VALUES", 1000)
    commas = replace(FIRST, name='",[{' * 2000)
    assert read(lines([commas])[0]) == [commas]
    with pytest.raises(PlayheadError, match="over 1,000 values"):
        read({"resourceSpans": [{}] * 1000})


def test_a_number_of_thousands_of_digits_is_refused(read):
    with pytest.raises(PlayheadError, match="line 1 has a number"):
        read(b'{"resourceSpans": ' + b"9" * 9000 + b"}")


def nested(*tags, inner):
    for tag in reversed(tags):
        size, length = len(inner), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        inner = bytes([tag]) + length + bytes([size]) + inner
    return inner


@pytest.mark.parametrize(
    "message",
    [
        nested(0x0A, 0x12, inner=b"\x12\0" * 200),
        nested(0x0A, 0x12, inner=b"\x92\0\0" * 200),
        nested(0x0A, 0x12, 0x12, inner=b"\x5a\0" * 500),
        nested(0x0A, 0x12, 0x12, inner=b"\x4a\0" * 4000),
        nested(0x0A, 0x12, 0x12, 0x52, inner=b"\x0a\0" * 500),
    ],
    ids=["spans", "spans with padded tags", "events", "attributes", "points of a metric"],
)
def test_the_parts_of_protobuf_are_counted_before_they_are_built(read, monkeypatch, message):
    monkeypatch.setattr(bounded, "MAX_VALUES", 3200)
    with pytest.raises(PlayheadError, match="message 1, it holds over 500,000 spans"):
        read(framed([message]))


def test_text_in_protobuf_is_not_counted(read, monkeypatch):
    monkeypatch.setattr(bounded, "MAX_VALUES", 3200)
    sound = replace(FIRST, name="\x12\0" * 9000)
    assert read(FRAMINGS["proto"]([sound])) == [sound]
