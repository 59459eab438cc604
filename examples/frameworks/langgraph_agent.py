"""A support agent on LangGraph. It does not import Playhead.

playhead record -- python langgraph_agent.py
playhead replay last
"""

import sys

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver


def side_effect(name: str) -> None:
    print(f"Running {name}.", file=sys.stderr)


@tool
def find_order(order: str) -> dict:
    """Look an order up."""
    side_effect("find_order")
    return {"order": order, "total": 40, "status": "lost"}


@tool
def refund(order: str, amount: int) -> str:
    """Send money back to the customer."""
    side_effect("refund")
    return f"Refunded {amount} EUR for {order}."


agent = create_agent(
    ChatOpenAI(model="gpt-4o"),
    [find_order, refund],
    system_prompt="You are a polite support agent.",
    checkpointer=InMemorySaver(),
    name="support",
)
result = agent.invoke(
    {"messages": [("user", "Where is order A-17?")]}, {"configurable": {"thread_id": "ticket-1"}}
)
print(result["messages"][-1].content)
