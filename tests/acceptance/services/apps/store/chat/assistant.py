from django.core.cache import cache
from django.db import transaction
from openai import OpenAI

from store.chat.tasks import summarise

client = OpenAI()


def find_orders(conversation):
    """List the customer's orders."""
    orders = cache.get_or_set(
        f"orders:{conversation.owner_id}", lambda: list(conversation.owner.orders.values()), 300
    )
    return "; ".join(f"{each['item']}, {each['total']} EUR, {each['status']}" for each in orders)


@transaction.atomic
def refund(conversation):
    """Refund the customer's latest order."""
    order = conversation.owner.orders.select_for_update().latest("id")
    order.status = "refunded"
    order.save(update_fields=["status"])
    cache.delete(f"orders:{conversation.owner_id}")
    summarise.delay_on_commit(conversation.pk)
    return f"Refunded {order.total} EUR for {order.item}"


TOOLS = {each.__name__: each for each in (find_orders, refund)}
DEFINITIONS = [
    {"type": "function", "function": {"name": name, "description": each.__doc__}}
    for name, each in TOOLS.items()
]


def answer(conversation, text):
    messages = [{"role": "system", "content": "You are a polite support agent."}]
    messages += [each.data for each in conversation.messages.order_by("created_at")]

    def add(message):
        messages.append(message)
        conversation.messages.create(data=message)

    add({"role": "user", "content": text})
    while True:
        completion = client.chat.completions.create(
            model="gpt-4o",
            messages=messages,
            tools=DEFINITIONS,
            user=conversation.owner.username,
            metadata={"session_id": conversation.slug},
        )
        reply = completion.choices[0].message
        add(reply.to_dict())
        if not reply.tool_calls:
            return reply.content
        for call in reply.tool_calls:
            result = TOOLS[call.function.name](conversation)
            add({"role": "tool", "tool_call_id": call.id, "content": result})
