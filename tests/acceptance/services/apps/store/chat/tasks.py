from celery import shared_task
from openai import OpenAI

from store.chat.models import Conversation


@shared_task
def summarise(conversation_id):
    conversation = Conversation.objects.get(pk=conversation_id)
    messages = conversation.messages.order_by("created_at")
    text = "\n".join(f"{each.data['role']}: {each.data['content']}" for each in messages)
    completion = OpenAI().chat.completions.create(
        model="gpt-4o-mini", messages=[{"role": "user", "content": f"Summarise:\n{text}"}]
    )
    conversation.summary = completion.choices[0].message.content
    conversation.save()
    return conversation.summary
