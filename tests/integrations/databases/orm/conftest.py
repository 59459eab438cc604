import pytest

from tests.support import postgres as postgres_server


@pytest.fixture(scope="session")
def postgres():
    with postgres_server.running() as server:
        yield server
