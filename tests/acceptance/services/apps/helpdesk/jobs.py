from openai import OpenAI
from sqlalchemy import create_engine, select
from sqlalchemy.orm import Session

from helpdesk.config import get_settings
from helpdesk.models import Message, Summary

engine = create_engine(get_settings().database_url_for("psycopg"))


def summarise(thread_id):
    with Session(engine) as session:
        query = select(Message).where(Message.thread_id == thread_id).order_by(Message.created_at)
        text = "\n".join(f"{each.role}: {each.content}" for each in session.scalars(query))
        completion = OpenAI().chat.completions.create(
            model="gpt-4o-mini", messages=[{"role": "user", "content": f"Summarise:\n{text}"}]
        )
        summary = Summary(thread_id=thread_id, content=completion.choices[0].message.content)
        session.add(summary)
        session.commit()
        return summary.id
