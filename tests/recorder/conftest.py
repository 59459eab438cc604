import pytest

import playhead
from tests.recorder.sinks.receivers import GrpcReceiver, HttpReceiver


@pytest.fixture
def backend(request, monkeypatch):
    """A receiver that the `OTEL_*` variables name. It speaks HTTP, unless told "grpc"."""
    receiver = GrpcReceiver() if getattr(request, "param", "") == "grpc" else HttpReceiver()
    for name, value in receiver.environment.items():
        monkeypatch.setenv(name, value)
    yield receiver
    playhead.flush()
    receiver.stop()
