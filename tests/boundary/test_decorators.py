import asyncio
import contextlib
import copy
import functools
import inspect
import pickle
import random
import sqlite3
import threading

import pydantic
import pytest

import playhead
from tests.support.replays import divergence, replayed

DECORATORS = [playhead.agent, playhead.step, playhead.llm, playhead.tool, playhead.retrieval]


def plain(city: str, days: int = 3, *, metric: bool = True) -> str:
    """Forecast."""
    return f"{city} {days}"


async def coroutine(city: str, days: int = 3) -> str:
    return f"{city} {days}"


def generator(city: str, days: int = 3):
    yield city


async def async_generator(city: str, days: int = 3):
    yield city


@playhead.tool
def marked_function():
    return 1


@playhead.tool
def marked_generator():
    yield 1


@pytest.mark.parametrize("decorator", DECORATORS)
@pytest.mark.parametrize("function", [plain, coroutine, generator, async_generator])
def test_a_marked_function_looks_the_same(decorator, function):
    marked = decorator(function)
    assert inspect.signature(marked) == inspect.signature(function)
    assert (marked.__name__, marked.__doc__) == (function.__name__, function.__doc__)
    for kind in ("function", "coroutinefunction", "generatorfunction", "asyncgenfunction"):
        assert getattr(inspect, f"is{kind}")(marked) == getattr(inspect, f"is{kind}")(function)
    schema = pydantic.TypeAdapter(marked).json_schema()
    assert schema == pydantic.TypeAdapter(function).json_schema()


@pytest.mark.parametrize("function", [marked_function, marked_generator])
def test_a_marked_function_pickles_and_copies(function):
    assert pickle.loads(pickle.dumps(function)) is function
    assert copy.deepcopy(function) is function


def test_before_init_a_call_only_passes_through(tmp_path):
    result = object()
    with playhead.run("idle") as run:
        assert playhead.tool(lambda: result)() is result
    assert run.id is None
    assert list(tmp_path.iterdir()) == []


def test_the_caller_gets_the_very_result_and_the_very_exception(log):
    result, error = [1], KeyError("k")

    @playhead.tool
    def fail():
        raise error

    assert playhead.tool(lambda: result)() is result
    with pytest.raises(KeyError) as raised:
        fail()
    assert raised.value is error
    assert error.__context__ is None


def test_stop_iteration_from_a_tool_stays_what_it_is(log):
    advance = playhead.tool(lambda: next(iter(())), name="advance")
    with pytest.raises(StopIteration):
        advance()
    with playhead.replay("last"), pytest.raises(StopIteration):
        advance()


def test_arguments_are_stored_by_name_however_they_were_given(log):
    forecast = playhead.tool(plain)
    forecast("Oslo")
    assert playhead.load("last").input == {"city": "Oslo", "days": 3, "metric": True}
    assert replayed(lambda: forecast(days=3, city="Oslo")) == "Oslo 3"


def test_extra_arguments_are_stored_beside_the_named_ones(log):
    playhead.tool(lambda first, /, *rest, **more: None, name="f")(1, 2, 3, colour="red")
    assert playhead.load("last").input == {"first": 1, "rest": [2, 3], "colour": "red"}


def test_wrong_arguments_raise_the_functions_own_error(log):
    with pytest.raises(TypeError, match=r"plain\(\) missing 1 required"):
        playhead.tool(plain)()
    with pytest.raises(TypeError, match=r"generator\(\) missing 1 required"):
        playhead.tool(generator)()


def test_self_cls_and_excluded_arguments_are_neither_stored_nor_matched(log):
    class Shop:
        @playhead.tool(exclude=["db"])
        def price(self, item, db):
            return 3

        @playhead.tool
        def stock(self, item):
            yield item

        @playhead.tool
        @classmethod
        def opens(cls, day):
            return 9

        @staticmethod
        @playhead.tool
        def tax(amount):
            return 1

    @playhead.agent(exclude="db")
    def shop(db):
        shop = Shop()
        return shop.price("tea", db), list(shop.stock("tea")), Shop.opens("Mon"), shop.tax(3)

    recorded = shop("one database")
    inputs = [node.input for node in playhead.load("last").nodes]
    assert inputs == [{}, {"item": "tea"}, {"item": "tea"}, {"day": "Mon"}, {"amount": 3}]
    assert replayed(lambda: shop("another database")) == recorded


def test_misuse_of_a_decorator_says_what_to_write():
    with pytest.raises(TypeError, match="To give a name"):
        playhead.tool("refund")
    with pytest.raises(ValueError, match=r"exclude= names bd.*city, days, metric"):
        playhead.tool(plain, exclude=["bd"])


def test_a_retrieval_names_its_source_and_version(log):
    @playhead.retrieval(name="search", source="policies", version="2026-12")
    def find(query):
        return [{"id": "p1", "score": 0.9, "text": "Refunds take a week."}]

    find("refund")
    [node] = playhead.load("last").select("retrieval:search")
    assert node.attributes["gen_ai.data_source.id"] == "policies"
    assert node.attributes["playhead.retrieval.version"] == "2026-12"
    assert node.output[0]["score"] == 0.9


def test_a_coroutine_behind_a_plain_wrapper_is_one_node(log):
    ran = []

    def logged(function):
        return functools.wraps(function)(lambda *args: function(*args))

    @playhead.tool
    @logged
    async def fetch(key):
        ran.append(key)
        return key * 2

    assert asyncio.run(fetch(4)) == 8
    assert replayed(lambda: asyncio.run(fetch(4))) == 8
    assert ran == [4]


def test_the_envelope_holds_values_as_they_crossed(log):
    @playhead.tool
    def grow(items):
        items.append("inside")
        return {"items": items}

    @playhead.agent
    def agent():
        grow(["before"])["items"].append("after")

    agent()
    [node] = playhead.load("last").select("tool")
    assert node.input == {"items": ["before"]}
    assert node.output == {"items": ["before", "inside"]}


def test_a_connection_or_a_lock_matches_by_type_and_is_listed_as_unchecked(log):
    query = playhead.tool(lambda db, lock: 1, name="query")
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        query(db, threading.Lock())
        with playhead.replay("last") as replay:
            assert query(db, threading.Lock()) == 1
    assert any("sqlite3.Connection" in line for line in replay.report.unchecked)
    assert "db differs" in divergence(lambda: query("a string", threading.Lock()))


def test_a_seeded_program_draws_the_same_numbers_with_and_without_recording():
    @playhead.agent
    def agent():
        random.seed(7)
        return [(random.random(), marked_function(), random.randrange(99)) for _ in range(5)]

    without = agent(), random.random()
    playhead.init()
    assert (agent(), random.random()) == without
    first = playhead.load("last").id
    agent()
    assert playhead.load("last").id != first


class Shelf:
    @playhead.tool
    def items(self):
        yield "tea"

    def __call__(self, item):
        return f"one {item}"


def test_a_callable_that_is_no_function_keeps_its_attributes(log):
    cached = playhead.tool(functools.lru_cache(lambda key: key), name="cached")
    assert (cached(1), cached(1), cached.cache_info().hits) == (1, 1, 1)
    shelf = playhead.tool(Shelf())
    assert shelf("tea") == "one tea"
    assert playhead.load("last").input == {"item": "tea"}
    assert list(pickle.loads(pickle.dumps(shelf.items))()) == ["tea"]


def test_an_error_comes_back_with_the_one_that_it_followed(log):
    @playhead.tool
    def parse():
        try:
            int("x")
        finally:
            raise KeyError("k")

    with pytest.raises(KeyError):
        parse()
    with playhead.replay("last"), pytest.raises(KeyError) as raised:
        parse()
    assert type(raised.value.__context__) is ValueError
