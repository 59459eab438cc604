"""The agent whose runs the committed logs hold. A change to what it does fails their replays."""

import datetime
import multiprocessing
import os
import random
import sqlite3
import subprocess
import uuid
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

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


class Parcel:
    def __init__(self, weight):
        self.weight = weight


class Carrier:
    def __init__(self, name):
        self.name = name

    @playhead.tool
    def label(self, parcel):
        performed.append("label")
        return subprocess.check_output(["echo", self.name, str(parcel.weight)], text=True)


@playhead.agent
def filing_desk(number):
    label = Carrier("post").label(Parcel(2))
    with httpx.Client(trust_env=False, headers={"X-Tenant-Id": "north"}) as client:
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": label}]}
        url = os.environ["DESK_MODEL"] + "/v1/chat/completions"
        reply = client.post(url, params={"key": "returns"}, json=body)
    Path("label.txt").write_text(label)
    with closing(sqlite3.connect("returns.db")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS returns (number)")
        db.execute("INSERT INTO returns VALUES (?)", (number,))
    return Path("label.txt").read_text(), reply.status_code


@playhead.agent
def shipping_desk(number):
    subprocess.run(f"echo shipped {number} > shipped.txt", shell=True, check=True)
    child = multiprocessing.get_context("fork").Process(target=refund, args=(number,))
    child.start()
    child.join()
    return Path("shipped.txt").read_text(), child.exitcode
