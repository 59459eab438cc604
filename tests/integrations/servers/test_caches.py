"""A run that hits a cache which another request filled, by key."""

import asyncio
import sqlite3
import threading
import uuid

import cachetools.func
import flask
import httpx
import pytest
from django.core.cache.backends.locmem import LocMemCache
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

import playhead
from tests.support.services import run_ids, text_of


@playhead.tool
def shout(text):
    return text.upper()


@pytest.fixture(autouse=True)
def _per_request():
    connection = sqlite3.connect("shop.db")
    connection.executescript(
        "CREATE TABLE facts (name, fact); INSERT INTO facts VALUES"
        " ('gold', 'forty'), ('tin', 'five'), ('ada', 'her diary'), ('bob', 'his diary')"
    )
    connection.close()
    playhead.init(per_request=True)


def fact(name):
    connection = sqlite3.connect("shop.db")
    try:
        return connection.execute("SELECT fact FROM facts WHERE name = ?", [name]).fetchone()[0]
    finally:
        connection.close()


def shop(price):
    app = flask.Flask("shop")

    @app.get("/<user>/<plan>")
    def answer(user, plan):
        return shout(f"{price(plan)}, {fact(user)}")

    return app


def runs_of(app, *paths):
    for path in paths:
        with app.test_client().get(path) as response:
            assert response.status_code == 200
    playhead.flush()
    return list(map(playhead.load, run_ids()))


def inherited(recording):
    marked = (node for node in recording.nodes if "playhead.node.inherited" in node.attributes)
    return [node.input["parameters"][0] for node in marked]


def by_membership():
    cache = cachetools.TTLCache(1, 600)

    def price(plan):
        if plan not in cache:
            cache[plan] = fact(plan)
        return cache[plan]

    return price


def under_a_lock():
    cache, lock = cachetools.LRUCache(1), threading.Lock()

    def price(plan):
        with lock:
            found = cache.get(plan)
        if found is not None:
            return found
        found = fact(plan)
        with lock:
            cache[plan] = found
        return found

    return price


def in_django():
    cache = LocMemCache(uuid.uuid4().hex, {})

    def price(plan):
        if not (found := cache.get(plan)):
            cache.set(plan, found := fact(plan), 600)
        return found

    return price


def by_get_or_set():
    cache = LocMemCache(uuid.uuid4().hex, {})
    return lambda plan: cache.get_or_set(plan, lambda: fact(plan))


def decorated():
    return cachetools.cached(cachetools.LFUCache(1), lock=threading.Lock())(fact)


def nested():
    return cachetools.func.ttl_cache(1)(by_membership())


@pytest.mark.parametrize(
    "cached", [by_membership, under_a_lock, in_django, by_get_or_set, decorated, nested]
)
def test_a_hit_inherits_the_calls_that_filled_its_entry_and_no_others(cached):
    app = shop(cached())
    cold, warm, evicting = runs_of(app, "/ada/gold", "/bob/gold", "/bob/tin")
    assert [inherited(run) for run in (cold, warm, evicting)] == [[], ["gold"], []]
    assert "her diary" not in text_of(warm)

    for run, served_by in (warm, shop(cached())), (evicting, app), (warm, app), (warm, app):
        replay = playhead.replay(run)
        assert replay.run(served_by)["body"] == run.output["body"]
        assert replay.report.proven


def test_a_call_that_a_hit_makes_too_is_not_inherited():
    cache = cachetools.TTLCache(9, 600)

    def query_before_the_test(plan):
        found = cache.get(plan)
        fact(flask.request.view_args["user"])
        if found is None:
            found = cache[plan] = fact(plan)
        return found

    def rate_limit(plan):
        count = cache.get("count", 0)
        if count > 9:
            return "busy"
        fact(flask.request.view_args["user"])
        cache["count"] = count + 1

    def always_written(plan):
        try:
            seen = cache["seen"]
        except KeyError:
            seen = ()
        cache["seen"] = (*seen, len(fact(flask.request.view_args["user"])))

    functions = query_before_the_test, rate_limit, always_written
    app = shop(lambda plan: [each(plan) for each in functions])
    _, second = runs_of(app, "/ada/gold", "/bob/gold")
    assert inherited(second) == []
    assert "her diary" not in text_of(second)


def test_a_miss_that_is_never_filled_does_not_reach_the_next_request():
    cache = cachetools.TTLCache(9, 600)

    def price(plan):
        if plan not in cache:
            if flask.request.view_args["user"] == "ada":
                return "unknown"
            cache[plan] = fact(plan)
        return cache[plan]

    *_, warm = runs_of(shop(price), "/ada/gold", "/bob/gold", "/bob/gold")
    assert inherited(warm) == ["gold"]


def test_requests_that_wait_for_one_async_fill_each_replay():
    async_lru = pytest.importorskip("async_lru")

    @async_lru.alru_cache
    async def price(plan):
        await asyncio.sleep(0.01)
        return fact(plan)

    async def answer(request):
        first, _ = await asyncio.gather(price("gold"), price("gold"))
        return PlainTextResponse(shout(f"{first}, {fact(request.path_params['user'])}"))

    async def visit():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://shop") as client:
            await asyncio.gather(client.get("/ada"), client.get("/bob"))
            await client.get("/bob")

    app = Starlette(routes=[Route("/{user}", answer)])
    asyncio.run(visit())
    runs = runs_of(app)
    assert sorted(map(inherited, runs)) == [[], ["gold"], ["gold"]]
    for run in runs:
        price.cache_clear()
        price = async_lru.alru_cache(price.__wrapped__)
        assert playhead.replay(run).run(app)["body"] == run.output["body"]
