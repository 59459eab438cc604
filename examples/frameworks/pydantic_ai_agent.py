"""A support agent on Pydantic AI.

playhead record -- python pydantic_ai_agent.py
playhead replay last
"""

import sys

from pydantic_ai import Agent

support = Agent(
    "openai-chat:gpt-4o",
    instructions="You are a polite support agent. Refund orders that were lost.",
)


def log_effect(name: str) -> None:
    print(f"Running {name}.", file=sys.stderr)


@support.tool_plain
def find_order(order_id: int) -> dict:
    """Look an order up."""
    log_effect("find_order")
    return {"id": order_id, "total": 40, "state": "lost"}


@support.tool_plain
def refund(order_id: int, amount: int) -> str:
    """Send a customer their money back."""
    log_effect("refund")
    return f"{amount} EUR sent for order {order_id}"


if __name__ == "__main__":
    print(support.run_sync("Order 7 never came.").output)
