"""A smolagents agent. It needs no change: `playhead record -- python smolagents_agent.py`."""

import sys

from smolagents import CodeAgent, LogLevel, OpenAIModel, tool


def leave_a_trace(name: str) -> None:
    print(f"Running {name}.", file=sys.stderr)


@tool
def find_order(order: int) -> dict:
    """Look an order up.

    Args:
        order: Its number.
    """
    leave_a_trace("find_order")
    return {"order": order, "paid": 40}


@tool
def refund(order: int, amount: int) -> str:
    """Pay an order back.

    Args:
        order: Its number.
        amount: How much, in EUR.
    """
    leave_a_trace("refund")
    return f"Sent {amount} EUR for order {order}."


if __name__ == "__main__":
    agent = CodeAgent(
        tools=[find_order, refund],
        model=OpenAIModel("gpt-4o"),
        instructions="You are a polite support agent.",
        verbosity_level=LogLevel.OFF,  # Its log has timings, which differ from run to run.
    )
    print(agent.run("Please refund order 7."))
