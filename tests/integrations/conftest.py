import threading

import pytest

from tests.integrations.clients import CLIENTS


@pytest.fixture(params=CLIENTS, ids=lambda client: client.__name__)
def client(request, log):
    return request.param


@pytest.fixture
def hold():
    """Call it in the server to stall there until `hold.release()` or the end of the test."""
    released = threading.Event()

    def wait():
        assert released.wait(120)
        return b""

    wait.release = released.set
    yield wait
    released.set()
