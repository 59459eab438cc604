import json

import pytest

from playhead_exporter.otlp import read_spans


@pytest.fixture
def read(tmp_path):
    """The spans of some bytes or of a JSON document, in a file whose name tells nothing."""

    def read(content, **options):
        is_bytes = isinstance(content, bytes | bytearray)
        (tmp_path / "file").write_bytes(content if is_bytes else json.dumps(content).encode())
        return list(read_spans(tmp_path / "file", **options))

    return read
