"""A LlamaIndex agent. It needs no change: `playhead record -- python llama_index_agent.py`."""

import asyncio
import os
import sys

from llama_index.core.agent.workflow import FunctionAgent, ToolCallResult
from llama_index.llms.openai import OpenAI


def leave_a_trace(name: str) -> None:
    print(f"Running {name}.", file=sys.stderr)


def find_order(order: int) -> dict:
    """Look an order up."""
    leave_a_trace("find_order")
    return {"order": order, "paid": 40}


def refund(order: int, amount: int) -> str:
    """Pay an order back."""
    leave_a_trace("refund")
    return f"Sent {amount} EUR for order {order}."


async def main() -> None:
    agent = FunctionAgent(
        name="support",
        system_prompt="You are a polite support agent.",
        tools=[find_order, refund],
        llm=OpenAI(model="gpt-4o", api_base=os.environ.get("OPENAI_BASE_URL")),
    )
    handler = agent.run("Please refund order 7.")
    async for event in handler.stream_events():
        if isinstance(event, ToolCallResult):
            print(f"{event.tool_name}: {event.tool_output}")
    print(await handler)


if __name__ == "__main__":
    asyncio.run(main())
