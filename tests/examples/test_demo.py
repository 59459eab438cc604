import json

import pytest

from tests.support.programs import python
from tests.support.server import Reply, chat
from tests.support.shared import REPOSITORY

EXAMPLES = REPOSITORY / "examples"


def demo(**env):
    done = python("-B", EXAMPLES / "demo.py", env=env, timeout=280)
    assert "Traceback" not in done.stdout
    return done


def model_that_refunds(amount):
    def respond(request):
        if amount is None or request.json["messages"][-1]["role"] == "tool":
            return chat("Sorry about that.")
        arguments = json.dumps({"order": "A-1042", "amount": amount})
        function = {"name": "refund", "arguments": arguments}
        return chat(None, tool_calls=[{"id": "c", "type": "function", "function": function}])

    return respond


def test_the_demo_records_reproduces_fixes_and_verifies_and_leaves_nothing_behind(tmp_path):
    before = sorted(EXAMPLES.rglob("*"))
    (scratch := tmp_path / "scratch").mkdir()

    done = demo(TMPDIR=str(scratch), PLAYHEAD_LOG=str(tmp_path / "the-users-log"))

    assert done.returncode == 0, done.stdout + done.stderr
    for shown in (
        "llm#1 (chat stand-in)",
        "✓ The agent refunded 4000 EUR",
        "✓ The same run again",
        "playhead keep last refund",
        "1 failed",
        "1 passed",
        "The guardrail refused.",
        "its body is not the one that was signed",
    ):
        assert shown in done.stdout
    assert list(tmp_path.rglob("*")) == [scratch]
    assert sorted(EXAMPLES.rglob("*")) == before


@pytest.mark.parametrize(
    ("amount", "said"),
    [(None, "made no refund"), (40, "no more than was paid"), (400, "asked for 400 EUR again")],
)
@pytest.mark.slow
def test_with_another_model_the_demo_says_what_that_model_did(server, amount, said):
    server.respond = model_that_refunds(amount)

    done = demo(OPENAI_BASE_URL=f"{server.url}/v1", OPENAI_MODEL="mine", OPENAI_API_KEY="my-key")

    assert done.returncode == 0, done.stdout + done.stderr
    assert said in done.stdout
    assert ("Skipped" in done.stdout) == (amount != 400)
    assert "stand-in" not in done.stdout
    sent = [(each.json["model"], each.headers["Authorization"]) for each in server.requests]
    assert sent == [("mine", "Bearer my-key")] * (2 if amount else 1)


def test_the_demo_fails_when_a_step_does(server):
    server.respond = lambda request: Reply({"error": {"message": "No such model."}}, status=404)

    done = demo(OPENAI_BASE_URL=f"{server.url}/v1")

    assert done.returncode == 1
    assert "No such model." in done.stderr
    assert "The demo stops here" in done.stderr
    assert "✓" not in done.stdout
