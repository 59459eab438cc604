"""The gate, on an agent that uses the real `openai` client."""

import os
import shutil

import playhead
from tests.analysis.gate.projects import gate, keep, module, outcomes, rows
from tests.support.programs import write

FRAGILE = """
    import openai, playhead

    client = openai.OpenAI(max_retries=0)

    @playhead.tool
    def look_up(order):
        return {"state": "sent"}

    def attempt(work, fallback):
        return work()

    def ask(state):
        messages = [{"role": "user", "content": f"The order is {state}."}]
        reply = client.chat.completions.create(model="gpt-4o", messages=messages)
        return reply.choices[0].message.content.strip()

    @playhead.agent
    def support(order):
        state = attempt(lambda: look_up(order)["state"], "unknown")
        answer = attempt(lambda: ask(state), "Please try again later.")
        playhead.check("answered", bool(answer))
        return answer
"""
STURDY = FRAGILE.replace("max_retries=0", "max_retries=2").replace(
    "        return work()",
    """
        try:
            return work()
        except Exception:
            return fallback""",
)


def test_a_fragile_agent_fails_and_passes_with_retries_and_a_fallback(
    log, server, config, monkeypatch
):
    with monkeypatch.context() as recording:
        recording.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        recording.setenv("OPENAI_API_KEY", "unused")
        keep("order", module("shop", FRAGILE).support, 7)
    # As in a fresh clone.
    write("playhead.keys", playhead.load("last").signer)
    server.stop()
    shutil.rmtree(log)
    shutil.rmtree(config)

    status, report, output = gate()
    fragile = outcomes(rows(report)["order"])
    assert status == 1
    assert report["score"] < 0.5
    assert report["coverage"] == 1
    assert fragile["rate_limit@llm#1"] == fragile["empty@tool:look_up#1"] == "failed"
    assert fragile["delay@llm#1"] == "survived"
    assert "fresh process" not in output

    assert "rate_limit@llm#1: agent:support#1 raised openai.RateLimitError" in output

    write("shop.py", STURDY)
    status, report, output = gate()
    assert (status, report["score"], report["coverage"]) == (0, 1, 1)
    assert outcomes(rows(report)["order"]).keys() == fragile.keys()
    assert "The gate passes." in output
    assert not os.path.exists(log)
    assert not os.path.exists(config)
