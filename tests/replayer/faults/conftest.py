from tests.integrations.conftest import client, hold  # noqa: F401
