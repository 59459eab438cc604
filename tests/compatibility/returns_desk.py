"""The agent whose runs the committed logs hold. A change to what it does fails their replays."""

import datetime
import os
import random
import uuid
from dataclasses import dataclass
from decimal import Decimal

import httpx

import playhead

performed = []


@dataclass
class Order:
    number: int
    total: Decimal
    placed: datetime.date
    items: tuple


@playhead.tool
def find_order(number):
    performed.append("find_order")
    if number < 0:
        raise LookupError(f"no order {number}")
    return Order(number, Decimal("40.50"), datetime.date(2026, 3, 1), ("théière", b"\x00\xff"))


@playhead.tool
def track(number):
    performed.append("track")
    yield from ("packed", "sent", "returned")


@playhead.tool
def refund(amount):
    performed.append("refund")
    if os.environ.get("DESK_DIES"):
        playhead.flush()
        os._exit(9)
    return {"refunded": amount}


@playhead.step
def ask(question, stream):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": question}]}
    url = os.environ["DESK_MODEL"] + "/v1/chat/completions"
    with httpx.Client(verify=False, trust_env=False) as client:
        if not stream:
            return client.post(url, json=body).json()["choices"][0]["message"]["content"]
        with client.stream("POST", url, json=body | {"stream": True}) as response:
            return [line for line in response.iter_lines() if line]


@playhead.agent
def desk(number, stream=False):
    order = find_order(number)
    steps = list(track(number)) if stream else []
    answer = ask(f"May order {order.number} of {order.placed} be returned? {steps}", stream)
    ticket = f"{uuid.uuid4()}/{random.randrange(10**6)}"
    return {"answer": answer, "ticket": ticket, **refund(order.total)}


@playhead.agent
def checked_desk(number):
    order = find_order(number)
    playhead.note("plan", "refund within the limit")
    limit = playhead.state("limit", 100)
    playhead.check("within the limit", order.total < limit)
    return refund(order.total)
