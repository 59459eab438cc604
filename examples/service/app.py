"""A shop's support service: FastAPI, SQLite and a model with one tool. It knows no Playhead."""

import json
import os
import sqlite3
from contextlib import asynccontextmanager, closing

from fastapi import FastAPI
from openai import OpenAI
from pydantic import BaseModel

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
INSTRUCTIONS = "You are a shop's support agent. Refund broken goods in full. The orders: "
REFUND = {
    "name": "refund",
    "description": "Pay an amount back to the customer.",
    "parameters": {
        "type": "object",
        "properties": {"order": {"type": "string"}, "amount": {"type": "number"}},
        "required": ["order", "amount"],
    },
}
SCHEMA = """
create table if not exists orders (id text primary key, customer text, item text, cents integer);
create table if not exists refunds (order_id text, euros real);
create table if not exists messages (session text, message text);
insert or ignore into orders values ('A-1042', 'ada', 'desk lamp', 4000);
"""


def connect() -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect("shop.db"))


@asynccontextmanager
async def lifespan(app: FastAPI):
    with connect() as db:
        db.executescript(SCHEMA)
    yield


app = FastAPI(lifespan=lifespan)
client = OpenAI()


class Question(BaseModel):
    user: str
    session: str
    message: str


def refund(db: sqlite3.Connection, order: str, amount: float) -> str:
    with db:
        db.execute("insert into refunds values (?, ?)", (order, amount))
    return f"Refund of {amount} EUR sent."


@app.post("/chat")
def chat(question: Question) -> dict:
    with connect() as db:
        orders = db.execute("select * from orders where customer = ?", [question.user]).fetchall()
        earlier = db.execute("select message from messages where session = ?", [question.session])
        history = [{"role": "system", "content": INSTRUCTIONS + json.dumps(orders)}]
        history += [json.loads(text) for (text,) in earlier]
        new = [{"role": "user", "content": question.message}]
        for _ in range(5):
            completion = client.chat.completions.create(
                model=MODEL,
                messages=history + new,
                tools=[{"type": "function", "function": REFUND}],
                user=question.user,
                metadata={"session_id": question.session},
            )
            reply = completion.choices[0].message
            new.append(reply.to_dict())
            if not reply.tool_calls:
                break
            for call in reply.tool_calls:
                result = refund(db, **json.loads(call.function.arguments))
                new.append({"role": "tool", "tool_call_id": call.id, "content": result})
        with db:
            rows = [(question.session, json.dumps(each)) for each in new]
            db.executemany("insert into messages values (?, ?)", rows)
    return {"answer": reply.content or "A colleague will be in touch."}
