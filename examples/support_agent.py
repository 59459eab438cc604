"""A support agent that looks an order up, and may refund it.

playhead record -- python support_agent.py "Order A-1042 arrived broken. Please refund it."
playhead replay last
"""

import json
import os
import sys

from openai import OpenAI

import playhead

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
INSTRUCTIONS = "You are a shop's support agent. Refund broken goods in full. The orders: "
ORDERS = {"A-1042": {"item": "desk lamp", "total_cents": 4000}}
REFUND = {
    "name": "refund",
    "description": "Pay an amount back to the customer.",
    "parameters": {
        "type": "object",
        "properties": {"order": {"type": "string"}, "amount": {"type": "number"}},
        "required": ["order", "amount"],
    },
}


@playhead.retrieval(source="orders")
def find_orders(question: str) -> dict:
    return {order: details for order, details in ORDERS.items() if order in question}


@playhead.tool
def refund(order: str, amount: float) -> str:
    with open("payments.txt", "a") as payments:
        print(order, amount, "EUR", file=payments)
    return f"Refund of {amount} EUR sent."


@playhead.agent
def support_agent(question: str) -> str:
    client = OpenAI()  # Model calls need no decorator.
    messages = [
        {"role": "system", "content": INSTRUCTIONS + json.dumps(find_orders(question))},
        {"role": "user", "content": question},
    ]
    for _ in range(5):
        completion = client.chat.completions.create(
            model=MODEL,
            messages=messages,
            tools=[{"type": "function", "function": REFUND}],
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content or ""
        messages.append(reply.to_dict())
        for call in reply.tool_calls:
            result = refund(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return "A colleague will be in touch."


if __name__ == "__main__":
    print(support_agent(sys.argv[1]))
