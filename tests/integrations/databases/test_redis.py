"""redis-py's commands are `db` nodes, and replay with no server."""

import asyncio
import datetime
import inspect
import json
import pickle
import threading
from dataclasses import dataclass

import pytest
import redis
import redis.asyncio
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from redis.backoff import NoBackoff
from redis.retry import Retry

import playhead
from tests.support import redis_server
from tests.support.programs import PYTHON, cli, write
from tests.support.redis_server import NOWHERE
from tests.support.replays import divergence, recorded, replayed


@pytest.fixture(scope="module")
def running():
    with redis_server.running() as started:
        yield started


@pytest.fixture
def admin(running):
    with redis.Redis.from_url(running.url) as client:
        client.flushall()
        client.script_flush()
        yield client


@pytest.fixture
def url(running, admin, log):
    return running.url


def round_trip(program, url):
    """Record `program(url)`, replay it with no server, and give what both returned."""
    result = recorded(program, url)
    assert repr(replayed(lambda: program(NOWHERE))) == repr(result)
    return result


def queries():
    return [node for node in playhead.load("last").nodes if node.kind == "db"]


def stored_text():
    return json.dumps([(each.input_data, each.output_data) for each in queries()])


def shown(value):
    """A value with its types, in a form that compares errors and sets too."""
    if isinstance(value, Exception):
        return type(value), value.args, vars(value)
    if isinstance(value, list | tuple):
        return type(value), [shown(each) for each in value]
    return type(value), value


KEYS = st.sampled_from(["a", "b", b"\xffc"])
VALUES = st.one_of(
    st.text(max_size=5),
    st.binary(max_size=5),
    st.integers(-5, 5),
    st.sampled_from([1.5, "$pickle", pickle.dumps({"a": (1, b"x")}), pickle.dumps(datetime.UTC)]),
)
FIELDS = st.dictionaries(st.sampled_from(["f", "$pickle", b"\xfe", 7]), VALUES, min_size=1)
COMMANDS = st.one_of(
    st.tuples(st.sampled_from(["set", "append", "rpush", "sadd", "getset"]), KEYS, VALUES),
    st.tuples(st.sampled_from(["get", "incr", "hgetall", "smembers", "type", "hscan"]), KEYS),
    st.tuples(st.sampled_from(["xrange", "zpopmin", "lpop", "dump", "delete"]), KEYS),
    st.tuples(st.just("hset"), KEYS, st.none(), st.none(), FIELDS),
    st.tuples(st.just("xadd"), KEYS, FIELDS, st.sampled_from(["1-1", "2-1"])),
    st.tuples(st.just("xread"), st.just({"a": 0})),
    st.tuples(st.just("hget"), KEYS, st.just("f")),
    st.tuples(st.just("hmget"), KEYS, st.just(["f", "$pickle", 7])),
    st.tuples(st.just("zadd"), KEYS, st.just({"m": 1.5, "n": float("inf")})),
    st.tuples(st.just("zrange"), KEYS, st.just(0), st.just(-1), st.just(False), st.just(True)),
    st.tuples(st.just("lrange"), KEYS, st.just(0), st.just(-1)),
    st.tuples(st.just("mget"), st.lists(KEYS, max_size=2)),
    st.tuples(st.just("set"), KEYS, st.none()),
)
STEPS = st.lists(
    st.tuples(
        st.sampled_from([None, None, "multi", "pipeline"]),
        st.booleans(),
        st.lists(COMMANDS, min_size=2, max_size=6),
    ),
    min_size=2,
    max_size=4,
)


async def perform(module, url, options, steps):
    async def outcome(function, *args):
        try:
            result = function(*args)
            return shown(await result if inspect.isawaitable(result) else result)
        except Exception as error:
            return shown(error)

    client, seen = module.Redis.from_url(url, **options), []
    for batch, raises, commands in steps:
        if batch is None:
            seen += [await outcome(getattr(client, name), *args) for name, *args in commands]
            continue
        pipeline = client.pipeline(transaction=batch == "multi")
        for name, *args in commands:
            getattr(pipeline, name)(*args)
        seen += [await outcome(pipeline.execute, raises), len(pipeline)]
    await outcome(getattr(client, "aclose", client.close))
    return seen


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([redis, redis.asyncio]), st.booleans(), st.sampled_from([2, 3]), STEPS)
def test_results_and_errors_are_the_same_unrecorded_recorded_and_replayed(
    url, admin, module, decodes, protocol, steps
):
    def program(url):
        options = {"decode_responses": decodes, "protocol": protocol}
        return asyncio.run(perform(module, url, options, steps))

    admin.flushall()
    expected = program(url)
    admin.flushall()

    assert recorded(program, url) == expected
    assert replayed(lambda: program(NOWHERE)) == expected


def test_a_node_holds_the_command_and_its_reply_as_text(url):
    def program(url):
        client = redis.Redis.from_url(url, protocol=2)
        client.hset("cart:7", mapping={"item": "té".encode(), "count": 2})
        items = client.pipeline().hgetall("cart:7").get("none").execute()
        items[0].clear()

    round_trip(program, url)

    assert [(each.name, each.input["parameters"], each.output["reply"]) for each in queries()] == [
        ("HSET", ["cart:7", {"item": "té", "count": 2}], 2),
        ("MULTI", [["HGETALL", "cart:7"], ["GET", "none"]], [{"item": "té", "count": "2"}, None]),
    ]


def test_a_list_that_the_program_changes_is_stored_as_it_came(url, admin):
    admin.rpush("history", "a", "b")

    assert round_trip(lambda url: redis.from_url(url).lrange("history", 0, -1).pop(), url) == b"b"


def test_a_changed_argument_or_protocol_diverges(url):
    recorded(lambda: redis.from_url(url).get("cart:7"))

    assert "parameters[0] differs" in divergence(lambda: redis.from_url(url).get("cart:8"))
    assert "RESP2" in divergence(lambda: redis.from_url(url, protocol=2).get("cart:7"))


def test_an_error_is_the_nodes_and_is_raised_again(url, admin):
    admin.set("name", "Ann")

    def program(url):
        with pytest.raises(redis.ResponseError) as raised:
            redis.from_url(url).lpop("name")
        return raised.value.status_code

    assert round_trip(program, url) == "WRONGTYPE"
    [node] = queries()
    assert node.state == "raised"
    assert "ResponseError: WRONGTYPE Operation against a key" in node.error_text


def test_a_server_that_was_down_is_down_in_the_replay(url):
    def program(url):
        with pytest.raises(redis.ConnectionError) as raised:
            redis.from_url(url, retry=Retry(NoBackoff(), 2)).get("a")
        return str(raised.value)

    message = recorded(program, NOWHERE)

    assert replayed(lambda: program(url)) == message


def test_a_watched_key_that_changed_makes_the_transaction_try_again(url, admin):
    def interfere():
        with playhead.off():
            thread = threading.Thread(target=admin.set, args=("n", 10))
            thread.start()
            thread.join()

    def program(address):
        seen = []

        def add_one(pipeline):
            seen.append(int(pipeline.get("n") or 0))
            if len(seen) == 1 and address == url:
                interfere()
            pipeline.multi()
            pipeline.set("n", seen[-1] + 1)

        client = redis.from_url(address)
        client.transaction(add_one, "n")
        with client.pipeline() as abandoned:
            abandoned.watch("n")
        return seen

    with playhead.run("program"):
        assert program(url) == [0, 10]
    assert replayed(lambda: program(NOWHERE)) == [0, 10]
    assert admin.get("n") == b"11"


def test_async_watch_scripts_and_locks_replay(url):
    async def main(url):
        async with redis.asyncio.from_url(url, single_connection_client=True) as client:
            async with client.lock("job", timeout=5, blocking_timeout=1) as lock:
                taken = await client.lock("job").acquire(blocking_timeout=0.03, sleep=0.01)
                owned = await lock.owned()
            async with client.pipeline() as pipeline:
                await pipeline.watch("n")
                pipeline.multi()
                await client.register_script("return 7")(client=pipeline)
                results = await pipeline.incr("n").execute()
                await pipeline.watch("n")
            return taken, owned, results, await asyncio.gather(client.get("n"), client.get("m"))

    assert round_trip(lambda url: asyncio.run(main(url)), url) == (
        False,
        True,
        [7, 1],
        [b"1", None],
    )
    assert inspect.iscoroutinefunction(redis.asyncio.Redis.execute_command)


def test_a_script_is_one_node_whether_or_not_the_server_has_it(url):
    def program(url):
        client = redis.from_url(url)
        echo, other = map(client.register_script, ["return ARGV[1]", "return 2"])
        pipeline = client.pipeline(transaction=False)
        other(client=pipeline)
        return echo(args=["hi"]), pipeline.execute()

    assert round_trip(program, url) == (b"hi", [2])
    cold = playhead.load("last").digest
    round_trip(program, url)

    assert playhead.load("last").digest == cold
    assert [each.name for each in queries()] == ["EVALSHA", "PIPELINE"]


def test_a_lock_replays_with_its_token(url):
    def program(url):
        client = redis.from_url(url, decode_responses=True)
        with client.lock("job", timeout=5) as lock:
            lock.extend(1)
            taken = client.lock("job").acquire(blocking_timeout=0.03, sleep=0.01)
            return lock.owned(), taken, lock.local.token

    assert round_trip(program, url)[:2] == (True, False)


@pytest.mark.parametrize("single", [False, True])
def test_handshakes_and_health_checks_are_no_nodes(url, single):
    def connect(url):
        options = {"health_check_interval": 30, "client_name": "shop"}
        return redis.from_url(url, single_connection_client=single, **options)

    assert round_trip(lambda url: [connect(url).incr("n") for _ in range(2)], url) == [1, 2]
    assert [each.name for each in queries()] == ["INCRBY", "INCRBY"]


def test_a_warm_pool_sends_nothing_in_a_replay_and_works_afterwards(url, admin):
    assert recorded(admin.incr, "n") == 1
    assert replayed(lambda: admin.incr("n")) == 1
    assert admin.incr("n") == 2


def test_a_live_tool_runs_against_its_recorded_commands(url, admin):
    @playhead.tool
    def count():
        return admin.incr("n") * factor

    factor = 1
    recorded(count)

    with playhead.replay("last", live="tool:count"):
        assert count() == 1
    assert admin.get("n") == b"1"


def test_live_commands_reach_the_server(url, admin):
    def program():
        with admin.pipeline() as pipeline:
            pipeline.watch("n")
        return admin.incr("n")

    recorded(program)

    with playhead.replay("last", live="db"):
        assert program() == 2


def test_an_override_is_parsed_by_the_client(url, admin):
    recorded(lambda: (admin.get("a"), admin.hgetall("h")))
    override = {"db:GET": {"reply": "new"}, "db:HGETALL": {"reply": {"f": "v"}}}

    with playhead.replay("last", override=override):
        assert (admin.get("a"), admin.hgetall("h")) == (b"new", {b"f": b"v"})


def test_faults_give_the_clients_own_errors_and_empty_replies(url, admin):
    admin.rpush("history", "a"), admin.set("name", "Ann")

    def program():
        try:
            return admin.pipeline().lrange("history", 0, -1).get("name").execute()
        except redis.RedisError as error:
            return type(error)

    recorded(program)

    outcomes = {"empty": [[], None], "timeout": redis.TimeoutError}
    for fault, expected in (outcomes | {"connection_lost": redis.ConnectionError}).items():
        with playhead.replay("last", faults=[f"{fault}@db#1"]):
            outcome = program()
        assert outcome == expected


@pytest.mark.parametrize("use", ["subscribe", "poll", "monitor"])
def test_pub_sub_and_monitor_work_but_are_listed_and_refused(url, running, admin, use):
    with admin.pubsub() as earlier:
        earlier.subscribe("news")

        def program():
            if use == "poll":
                return earlier.get_message(timeout=5)["type"]
            if use == "monitor":
                with admin.monitor():
                    return "subscribe"
            with admin.pubsub() as channel:
                channel.subscribe("news")
                return channel.get_message(timeout=5)["type"]

        with playhead.run("program"):
            assert program() == "subscribe"

        assert list(playhead.load("last").unsupported) == [
            f"Redis pub/sub, MONITOR or Cluster, to reach 127.0.0.1:{running.port}"
        ]
        assert "does not record Redis pub/sub" in divergence(program)


def test_a_reply_that_is_too_large_reaches_the_program_and_marks_the_run(url, admin):
    admin.setrange("big", 9 << 20, "x")

    with playhead.run("program"):
        assert len(admin.get("big")) == (9 << 20) + 1

    assert "over 8 MB" in playhead.load("last").unsupported[0]
    assert "over 8 MB" in divergence(lambda: admin.get("big"))


@dataclass
class Account:
    email: str
    password: str
    since: datetime.date


@pytest.mark.parametrize("protocol", [2, 3])
def test_redaction_reaches_fields_keys_and_pickles(url, admin, protocol):
    playhead.init(redact=["email"])
    admin.hset("user", mapping={"password": "hunter-a", "email": "ann@shop.com"})
    admin.hset("other", "api_key", "hunter-b")
    admin.set("user:7:password", "hunter-c")
    admin.xadd("events", {"secret": "hunter-d"})
    admin.set("plain", pickle.dumps({"password": "hunter-e", "to": "bob@shop.com"}))
    day = datetime.date(2020, 1, 2)
    accounts = [Account("cy@shop.com", "hunter-f", day), Account("di@shop.com", "hunter-g", day)]
    admin.set("objects", pickle.dumps(accounts))

    def program(url):
        client = redis.from_url(url, protocol=protocol)
        client.hgetall("user"), client.hget("other", "api_key"), client.xrange("events")
        client.mget("user:7:password"), client.xadd("events", {"password": "hunter-h"}, maxlen=9)
        client.auth(redis_server.PASSWORD)
        return [pickle.loads(client.get(key)) for key in ("plain", "objects")]

    assert recorded(program, url)[1] == accounts
    for private in ("hunter", "@shop.com", redis_server.PASSWORD):
        assert private not in stored_text()

    with playhead.replay("last"):
        plain, [first, _] = program(NOWHERE)
    assert plain["to"].startswith("redacted-email-")
    assert first.email.startswith("redacted-email-")
    assert first.since == day


DJANGO = """
    import datetime, os
    import django
    from django.conf import settings

    backend = "django.core.cache.backends.redis.RedisCache"
    caches = {"default": {"BACKEND": backend, "LOCATION": os.environ["CACHE"]}}
    settings.configure(SECRET_KEY="unused", CACHES=caches)
    django.setup()
    from django.contrib.sessions.backends.cache import SessionStore
    from django.core.cache import cache

    cache.set_many({"plan": {"name": "gold"}, "day": datetime.date(2020, 1, 2), "n": 1})
    print(cache.get_many(["plan", "day", "none"]), cache.incr("n"), cache.get_or_set("x", [1]))
    session = SessionStore("earlier-visit")
    session["cart"] += ["tea"]
    session.save()
    print(SessionStore("earlier-visit")["cart"])
"""


def test_djangos_cache_and_sessions_replay_from_the_command_line(running, admin):
    write("shop.py", DJANGO)
    admin.set(":1:django.contrib.sessions.cacheearlier-visit", pickle.dumps({"cart": []}))

    first = cli("record", "--", PYTHON, "shop.py", env={"CACHE": running.url})
    admin.flushall()
    again = cli("replay", "last")

    assert first.stdout.splitlines() == [
        "{'plan': {'name': 'gold'}, 'day': datetime.date(2020, 1, 2)} 2 [1]",
        "['tea']",
    ]
    assert (again.returncode, again.stdout) == (0, first.stdout), again.stderr
    assert admin.dbsize() == 0
