import pytest

from playhead_exporter.redact import Redactor


@pytest.fixture
def redactor() -> Redactor:
    return Redactor()
