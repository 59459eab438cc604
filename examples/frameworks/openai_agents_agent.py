"""A support agent on the OpenAI Agents SDK.

playhead record -- python openai_agents_agent.py
playhead replay last
"""

import sys

from agents import Agent, Runner, function_tool


def log_effect(name: str) -> None:
    print(f"Running {name}.", file=sys.stderr)


@function_tool
def find_order(order_id: int) -> dict:
    """Look an order up."""
    log_effect("find_order")
    return {"id": order_id, "total": 40, "state": "lost"}


@function_tool
def refund(order_id: int, amount: int) -> str:
    """Send a customer their money back."""
    log_effect("refund")
    return f"{amount} EUR sent for order {order_id}"


support = Agent(
    name="support",
    instructions="You are a polite support agent. Refund orders that were lost.",
    model="gpt-4o",
    tools=[find_order, refund],
)

if __name__ == "__main__":
    print(Runner.run_sync(support, "Order 7 never came.").final_output)
