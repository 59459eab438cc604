"""Each cause is planted in 20 pairs of noisy runs. `EXHAUSTIVE=1` runs them all, else three."""

import hashlib
import os
import random
import time
import uuid
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest
import time_machine

import playhead
from playhead.analysis.diff import compare
from tests.analysis.diff.shop import ORDERS, Shop, World

PLANTINGS = range(0, 20, 1 if os.environ.get("EXHAUSTIVE") else 9)
APART = timedelta(days=3, hours=2, minutes=7)
ANSWER = "It is lost."
OTHER_PRICES = {"north": 410, "south": 526, "east": 630}


def noted(name, value):
    return lambda text: (playhead.note(name, value), text)[1]


def checked(passed):
    return lambda text: (playhead.check("polite", passed), text)[1]


def picking(pick):
    """The runs draw from seeded generators, so that they surely pick differently."""
    return [lambda seed=seed: pick(random.Random(seed)) for seed in (1, 5)]


def elapsed():
    began = time.perf_counter()
    return f"took {(time.perf_counter() - began) * 1e9:.1f} ns"


def both(remark):
    return {"remark": remark}, {"remark": remark}


def each(key, pair):
    return {key: pair[0]}, {key: pair[1]}


def raced(how, first, second):
    return ({"gathering": how, "arrival": ORDERS[order]} for order in (first, second))


def answered(*, served=None, **settings):
    return {"settings": settings}, {"settings": settings, "answer": ANSWER, "served": served or {}}


# What A and B have that the plain world has not, and the node to be named.
WAYS = {
    "input": [
        ({}, {"question": "Where is order 8?"}, "agent:support#1"),
        ({}, {"memory": "likes coffee"}, "state:memory#1"),
        ({}, {"question": "Hi", "answer": ANSWER, "status": "lost"}, "agent:support#1"),
        ({"memory": ""}, {"memory": "is new", "order": 9}, "state:memory#1"),
    ],
    "environment": [
        ({}, {"status": "lost"}, "tool:lookup#1"),
        ({}, {"status": "lost", "answer": ANSWER}, "tool:lookup#1"),
        ({}, {"status": KeyError("no such order")}, "tool:lookup#1"),
        ({}, {"prices": OTHER_PRICES}, "tool:quote#2"),
        ({}, {"passage": "Refunds take ten days."}, "retrieval:policy#1"),
        ({}, {"weather": "sun"}, "http#1"),
        ({"errors": (503,)}, {"status": True}, "tool:lookup#1"),
    ],
    "entropy": [
        (*both(lambda: f"at {time.time()}"), "llm#2"),
        (*both(lambda: datetime.now(UTC).isoformat()), "llm#2"),
        (*both(lambda: f"ref-{uuid.uuid4().hex[:8]}"), "llm#2"),
        (*each("remark", picking(lambda r: r.choice(["calm", "warm", "dry"]))), "llm#2"),
        (*each("branch", picking(lambda r: r.randint(0, 2) == 2)), "tool:audit#1"),
        (*both(lambda: f"{date.today():%A, %d %B}"), "llm#2"),
        (*both(lambda: f"ticket {random.randint(10**8, 10**9)}"), "llm#2"),
        (*each("remark", picking(lambda r: f"p={r.random():.2f}")), "llm#2"),
        (*both(lambda: time.strftime("%d/%m/%y %H:%M")), "llm#2"),
        (*both(elapsed), "llm#2"),
        (*both(lambda: f"due {datetime.now() + timedelta(days=30):%Y-%m-%d}"), "llm#2"),
        (*both(lambda: hashlib.sha256(str(time.time()).encode()).hexdigest()), "llm#2"),
        (*both(lambda: "".join(random.choices("abcdefghijklmnop", k=16))), "llm#2"),
        (*each("remark", picking(lambda r: r.sample(["x", "y", "z"], 3))), "llm#2"),
        (*both(lambda: f"expires {int(time.time()) + 3600}"), "llm#2"),
        (*each("ending", [lambda text: (text, uuid.uuid4())] * 2), "agent:support#1"),
    ],
    "sampling": [
        (*answered(), "llm#2"),
        (*answered(temperature=0.7), "llm#2"),
        (*answered(temperature=1, seed=4), "llm#2"),
        ({}, {"order": 8}, "llm#1"),
        ({"stream": True}, {"stream": True, "answer": ANSWER}, "llm#2"),
        ({}, {"errors": (429,), "answer": ANSWER}, "llm#2"),
        ({"build": "v1"}, {"build": "v2", "answer": ANSWER}, "llm#2"),
    ],
    "infrastructure": [
        (*answered(temperature=0), "llm#2"),
        (*answered(served={"system_fingerprint": "fp_2"}), "llm#2"),
        (*answered(temperature=0.7, served={"model": "gpt-4o-2024-11-20"}), "llm#2"),
        (*answered(extra_body={"top_k": 1}), "llm#2"),
        ({}, {"errors": (500, 500)}, "llm#2"),
        ({"errors": (503, 503)}, {}, "llm#2"),
        ({}, {"errors": (429,)}, "llm#2"),
        ({"errors": (529,)}, {}, "llm#2"),
    ],
    "scheduling": [
        (*map(dict, raced(how, first, second)), selector)
        for first, second in ((0, 3), (1, 2), (0, 5), (1, 3), (1, 5))
        for how, selector in (
            ("arrived", "llm#1"),
            ("first", "llm#1"),
            ("last", "llm#1"),
            ("branch", "tool:audit#1"),
        )
    ],
    "code": [
        ({"build": "v1"}, {"build": "v2", "system": "Be kind."}, "llm#1"),
        ({}, {"system": "Be very brief."}, "llm#1"),
        (*each("remark", (lambda: "top 3", lambda: "top 5")), "llm#2"),
        (*each("settings", ({"temperature": 0.2}, {"temperature": 0.7})), "llm#1"),
        ({}, {"branch": lambda: True}, "tool:audit#1"),
        ({"branch": lambda: True}, {}, "tool:audit#1"),
        ({}, {"ending": str.upper}, "agent:support#1"),
        ({}, {"remark": lambda: f"at {time.time()}"}, "llm#2"),
        (*each("ending", (checked(True), checked(False))), "agent:support#1"),
        (*each("ending", (noted("plan", "wait"), noted("plan", "refund"))), "agent:support#1"),
        ({"errors": (500,)}, {"ending": str.upper}, "agent:support#1"),
        (
            {"build": "v1", "remark": picking(lambda r: r.choice("abc") and "calm")[0]},
            {"build": "v2", "remark": picking(lambda r: r.choice("abc") and "warm")[1]},
            "llm#2",
        ),
    ],
    None: [
        ({}, {}, None),
        ({"stream": True}, {"stream": True}, None),
        ({}, {"served": {"system_fingerprint": "fp_2", "model": "gpt-4o-2024-11-20"}}, None),
        ({"build": "v1"}, {"build": "v2"}, None),
        (*each("branch", picking(lambda r: r.randint(0, 2) < 0)), None),
        ({"errors": (500,)}, {"errors": (500,)}, None),
    ],
}


@pytest.mark.parametrize("cause", WAYS)
def test_a_planted_cause_is_named_with_its_node(cause, log, server):
    shop, wrong = Shop(server), {}
    for number in PLANTINGS:
        old, new, selector = WAYS[cause][number % len(WAYS[cause])]
        with time_machine.travel(APART * (2 * number)):
            a = shop.record(replace(World(arrival=ORDERS[number % 6]), **old))
        with time_machine.travel(APART * (2 * number + 1)):
            b = shop.record(replace(World(arrival=ORDERS[(number + 1 + number // 6) % 6]), **new))
        diff = compare(a, b)
        if (diff.cause, diff.selector) != (cause, selector):
            wrong[number] = diff, diff.evidence
    assert not wrong, "\n".join(map(str, wrong.items()))
