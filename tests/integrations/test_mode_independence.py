"""An integration describes calls, and should not know whether they are recorded or replayed."""

import ast
from pathlib import Path

import playhead.integrations

ROOT = Path(playhead.integrations.__file__).parent

# The architecture page gives the reason for each of these.
PACKAGES_THAT_MAY_ASK = ("databases/orm/", "http/", "langgraph/", "mcp/")
FILES_THAT_MAY_ASK = {"crewai/stores.py", "drivers/grpc.py", "programs/hooks.py"}
FILES_THAT_MAY_ASK |= {"databases/redis/hooks.py", "jobs/broker.py", "jobs/celery_client.py"}
FILES_THAT_MAY_ASK |= {"caches/stores.py", "databases/postgres/libpq/statements.py"}


def reads_offline(path):
    """Return whether the file has `x.offline`, or the string that `getattr` would need."""
    return any(
        (isinstance(node, ast.Attribute) and node.attr == "offline")
        or (isinstance(node, ast.Constant) and node.value == "offline")
        for node in ast.walk(ast.parse(path.read_bytes()))
    )


def test_only_the_listed_integrations_ask_whether_they_are_in_a_replay():
    asking = {
        path.relative_to(ROOT).as_posix() for path in ROOT.rglob("*.py") if reads_offline(path)
    }

    assert {
        name for name in asking if not name.startswith(PACKAGES_THAT_MAY_ASK)
    } == FILES_THAT_MAY_ASK
