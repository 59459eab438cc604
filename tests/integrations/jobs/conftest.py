import pytest
import redis

from tests.support import redis_server


@pytest.fixture(scope="module")
def running():
    with redis_server.running() as started:
        yield started


@pytest.fixture
def broker(running):
    """A client of an empty Redis."""
    with redis.Redis.from_url(running.url) as client:
        client.flushall()
        yield client
