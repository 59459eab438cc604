"""A support crew on CrewAI.

playhead record -- python crewai_agent.py
playhead replay last
"""

import sys

from crewai import Agent, Crew, Task
from crewai.tools import tool


def note(effect: str) -> None:
    print(f"Running {effect}.", file=sys.stderr)


@tool
def find_order(order: str) -> str:
    """Look an order up."""
    note("find_order")
    return f"{order}: a lamp, 40 EUR"


@tool
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    note("refund")
    return f"Refunded {amount} EUR for {order}."


support = Agent(
    role="Support",
    goal="Settle complaints",
    backstory="You are a polite support agent.",
    tools=[find_order, refund],
    llm="gpt-4o",
)
task = Task(description="Settle this: {complaint}", expected_output="A reply", agent=support)
crew = Crew(agents=[support], tasks=[task])
print(crew.kickoff({"complaint": "My lamp, order A-1042, arrived broken."}))
