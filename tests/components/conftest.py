import pytest

from tests.components.servers import Servers


@pytest.fixture
def servers():
    started = Servers()
    yield started
    started.close()
