"""What tells one customer's call from another's is compared, and a stub repeats its changes."""

import dataclasses
import datetime
import functools
import threading
import uuid

import httpx
import numpy as np
import pydantic
import pytest

import playhead
from tests.support.replays import divergence, replayed
from tests.support.server import Reply

pytestmark = pytest.mark.usefixtures("log")


class Order:
    def __init__(self, who, **more):
        self.who = who
        self.lock = threading.Lock()
        vars(self).update(more)


class Account:
    currency = "EUR"

    def __init__(self, who, unread="a"):
        self.who, self.unread, self.calls, self.owner = who, unread, 0, Order(who)

    @playhead.tool
    def balance(self):
        self.calls += 1
        return f"{self.who} {self.currency} {self.calls}"

    @playhead.tool
    def by_helper(self):
        return self._label

    @property
    def _label(self):
        return self.owner.who

    @playhead.tool(exclude=["who"])
    def excluded(self):
        return self.who


@playhead.tool
def refund(order):
    return f"refunded {order.who}"


def closure(who):
    @playhead.tool
    def balance():
        return [f"{who}" for _ in range(1)]

    return balance()


def in_a_run(program, *args, **kwargs):
    def run():
        with playhead.run("shop"):
            return program(*args, **kwargs)

    return run


def is_proven(program, **options):
    with playhead.replay("last", **options) as replay:
        program()
    return replay.report.proven


@pytest.mark.parametrize(
    ("program", "path"),
    [
        (lambda who: refund(Order(who)), "order.who"),
        (lambda who: refund(Order("x", lines=[{"for": Order(who)}])), "order.lines[0].for.who"),
        (lambda who: Account(who).balance(), "self.who"),
        (lambda who: Account(who).by_helper(), "self.owner.who"),
        (closure, "closure.who"),
        (lambda who: playhead.tool(functools.partial(lambda a: a, who), name="p")(), "closure.a"),
    ],
)
def test_another_customers_call_diverges_and_the_field_is_named(program, path):
    answer = in_a_run(program, "alice")()
    assert replayed(in_a_run(program, "alice")) == answer
    assert is_proven(in_a_run(program, "alice"))
    message = divergence(in_a_run(program, "bob"))
    assert f"{path} differs" in message
    assert "{+bob+}" in message


def test_the_input_of_a_node_is_still_its_arguments():
    in_a_run(Account("alice").balance)()
    assert playhead.load("last").select("tool")[0].input == {}


def test_a_field_that_is_not_read_or_is_excluded_or_ignored_is_not_compared():
    in_a_run(lambda: (Account("alice", "a").balance(), Account("alice").excluded()))()
    assert is_proven(in_a_run(lambda: (Account("alice", "b").balance(), Account("bob").excluded())))
    both = in_a_run(lambda: (Account("bob").balance(), Account("bob").excluded()))
    assert is_proven(both, ignore="self.who")


def test_a_field_or_variable_that_changed_during_the_run_is_not_compared():
    account, count = Account("alice"), 0

    @playhead.tool
    def tick():
        nonlocal count
        count += 1
        return count

    program = in_a_run(lambda: [account.balance(), account.balance(), tick(), tick()])
    answers = program()
    assert replayed(program) == answers
    assert is_proven(program)
    assert (account.calls, count) == (2, 2)


def test_credentials_addresses_ids_and_times_are_not_compared():
    def program(port):
        made = {"id": uuid.UUID(int=port), "request_id": f"r{port}", "api_key": f"k{port}"}
        when = datetime.datetime(2026, 1, 1, 0, 0, port % 60)
        return refund(Order("alice", base=f"http://127.0.0.1:{port}", when=when, **made))

    in_a_run(program, 1001)()
    assert is_proven(in_a_run(program, 2002))


def test_a_customers_id_is_compared_however_random_it_looks():
    def program(number):
        return refund(Order("x", customer_id=str(uuid.UUID(int=number))))

    in_a_run(program, 1)()
    assert "order.customer_id differs" in divergence(in_a_run(program, 2))


@pytest.mark.parametrize("value", [threading.Lock(), Order("x", rows=np.zeros(2))])
def test_what_is_known_by_its_type_alone_proves_nothing(value):
    program = in_a_run(playhead.tool(lambda thing: 1, name="use"), value)
    program()
    with playhead.replay("last") as replay:
        program()
    assert replay.result.digest == replay.recording.digest
    assert not replay.report.proven
    assert "by type only" in replay.report.unchecked[0]


@pytest.mark.parametrize(
    ("request_for", "path"),
    [
        (lambda who: {"headers": {"X-Tenant-Id": who}}, "headers.x-tenant-id"),
        (lambda who: {"params": {"key": f"user:{who}:1042"}}, "query.key"),
    ],
)
def test_a_header_or_a_key_that_names_the_customer_is_compared(server, request_for, path):
    server.respond = lambda _: Reply(b"user:alice:1042")

    def program(who):
        return httpx.get(server.url, **request_for(who)).text

    in_a_run(program, "alice")()
    assert replayed(in_a_run(program, "alice")) == "user:alice:1042"
    assert f"{path} differs" in divergence(in_a_run(program, "bob"))
    assert is_proven(in_a_run(program, "bob"), ignore=path)


def test_transport_headers_and_secret_ones_are_neither_compared_nor_stored(server, log):
    server.respond = lambda _: Reply(b"ok")

    def program(n):
        names = "X-Request-Id", "User-Agent", "traceparent", "X-Stainless-OS", "Idempotency-Key"
        headers = dict.fromkeys(names, f"v{n}") | {"X-Shop-Access": f"q8Zr{n}kLw2"}
        return httpx.get(server.url, headers=headers, params={"key": f"AIza{n}x9Qw7"}).text

    in_a_run(program, 1)()
    assert is_proven(in_a_run(program, 2))
    stored = repr([(n.input_data, n.attributes) for n in playhead.load("last").nodes])
    assert "q8Zr1kLw2" not in stored
    assert "AIza1x9Qw7" not in stored


@dataclasses.dataclass
class Cart:
    lines: list
    total: int = 0


class Basket(pydantic.BaseModel):
    total: int = 0


def _fail(cart):
    cart["tried"] = True
    raise ValueError("no")


@pytest.mark.parametrize(
    ("make", "change", "view"),
    [
        (lambda: {"a": 1, "b": [1]}, lambda d: (d.pop("a"), d["b"].append(2), d.update(c=3)), dict),
        (lambda: [3, 1, 2], list.sort, list),
        (lambda: [{"n": 1}, {"n": 2}], lambda rows: rows[1].update(n=5), repr),
        (lambda: {1}, lambda items: items.add(2), set),
        (lambda: Cart([]), lambda c: (c.lines.append("tea"), setattr(c, "total", 4)), repr),
        (Basket, lambda basket: setattr(basket, "total", 4), repr),
        (lambda: Order("a"), lambda o: setattr(o, "at", datetime.datetime.now()), lambda o: o.at),
        (lambda: np.zeros(2), lambda array: array.fill(1), list),
        (dict, _fail, dict),
    ],
)
def test_a_stub_repeats_the_changes_to_its_arguments(make, change, view):
    ran = []

    @playhead.tool
    def fill(thing):
        ran.append(1)
        change(thing)

    def program():
        thing = make()
        with playhead.run("shop"):
            try:
                fill(thing)
            except ValueError:
                pass
        return view(thing)

    after = program()
    assert replayed(program) == after
    assert ran == [1]


def test_what_a_tool_left_alone_keeps_its_identity_and_its_secrets():
    fill = playhead.tool(lambda cart: cart.update(total=40), name="fill")

    def program():
        lines = []
        with playhead.run("shop"):
            fill(cart := {"lines": lines, "password": "hunter2hunter2"})
        return cart["lines"] is lines, cart["password"], cart["total"]

    assert program() == replayed(program) == (True, "hunter2hunter2", 40)
