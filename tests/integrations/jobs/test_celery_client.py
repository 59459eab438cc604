"""Sending a Celery task and reading its result are nodes, whatever the broker and the backend."""

import json

import pytest
from celery import Celery, chord, group
from celery.exceptions import TimeoutError as ResultTimeoutError

import playhead
from tests.support.redis_server import NOWHERE
from tests.support.replays import divergence, replayed

_apps = []


@pytest.fixture(autouse=True)
def _unsubscribe():
    """Otherwise a result that is collected later would look for the server, which has gone."""
    yield
    while _apps:
        if consumer := getattr(_apps.pop().backend, "result_consumer", None):
            consumer.subscribed_to.clear()
            consumer.stop()


def make_app(broker, backend, **options):
    app = Celery(broker=broker, backend=backend, set_as_current=False)
    app.conf.update(options)
    _apps.append(app)

    @app.task(name="tasks.add", shared=False)
    def add(a, b):
        return a + b

    return app, add


def round_trip(program, url, **options):
    """Record `program(app, add)` and replay it with no server. Give its result and its queries."""
    with playhead.run("program", tags={"user": "u7"}):
        result = program(*make_app(url, url, **options))
    recording = playhead.load("last")
    assert set(recording.unsupported) <= {"no call at all"}
    assert replayed(lambda: program(*make_app(NOWHERE, NOWHERE, **options))) == result
    return result, [node for node in recording.nodes if node.kind == "db"]


@pytest.fixture
def url(running, broker, log):
    return running.url


def test_sending_is_one_readable_node_that_gives_the_recorded_id(url, broker):
    def program(app, add):
        return add.delay(1, b=2).id, app.send_task("other.mail", countdown=5, queue="slow").id

    (task_id, _), nodes = round_trip(program, url)

    assert [(node.name, node.input["parameters"]) for node in nodes] == [
        ("ENQUEUE tasks.add", {"task": "tasks.add", "args": [1], "kwargs": {"b": 2}}),
        (
            "ENQUEUE other.mail",
            {"task": "other.mail", "args": [], "kwargs": {}, "countdown": 5, "queue": "slow"},
        ),
    ]
    [headers] = [json.loads(each)["headers"] for each in broker.lrange("celery", 0, -1)]
    assert (headers["id"], headers["argsrepr"]) == (task_id, "(1,)")
    assert "u7" in headers["playhead"]["baggage"]


def test_another_broker_gets_nothing_in_a_replay_and_a_changed_argument_diverges(log):
    app, add = make_app("memory://", None, task_default_queue="in-memory")
    with playhead.run("program"):
        task_id = add.delay(1, 2).id

    assert replayed(lambda: add.delay(1, 2).id) == task_id
    assert "parameters.args[1] differs" in divergence(lambda: add.delay(1, 3))
    with app.connection() as connection:
        assert connection.SimpleQueue("in-memory").qsize() == 1


def test_results_errors_and_timeouts_replay(url):
    backend = make_app(url, url)[0].backend
    backend.mark_as_done("done", [3])
    backend.mark_as_failure("failed", KeyError("no such order"))

    def program(app, add):
        waiting, done, failed = add.delay(1, 2), app.AsyncResult("done"), app.AsyncResult("failed")
        with pytest.raises(ResultTimeoutError):
            waiting.get(timeout=0.01)
        with pytest.raises(KeyError, match="no such order"):
            failed.get()
        waiting.revoke()
        done.get().append(4)
        both = app.ResultSet([app.AsyncResult("done")] * 2).join()
        return waiting.state, done.successful(), repr(failed.result), both

    result, _ = round_trip(program, url)

    assert result == ("PENDING", True, "KeyError('no such order')", [[3], [3]])


def test_chains_groups_and_chords_replay_with_their_ids(url):
    def program(app, add):
        chained = (add.s(1, 2) | add.s(3)).delay()
        grouped = group(add.s(n, n) for n in range(2)).delay()
        joined = chord([add.s(1, 1), add.s(2, 2)], app=app)(add.s([5]))
        return [each.as_tuple() for each in (chained, grouped, joined)]

    _, nodes = round_trip(program, url)

    assert [node.name for node in nodes].count("ENQUEUE tasks.add") == 5
    assert nodes[0].input["parameters"]["chain"] == [
        {"task": "tasks.add", "args": [3], "kwargs": {}}
    ]


def test_an_eager_task_is_ordinary_code(url):
    def program(app, add):
        result = add.delay(1, 2)
        return result.id, result.get(), group(add.s(1, 1), add.s(2, 2)).delay().get()

    result, nodes = round_trip(program, url, task_always_eager=True)

    assert (result[1:], nodes) == ((3, [2, 4]), [])


def test_a_wait_with_a_callback_is_listed_and_refused(url):
    app, _ = make_app(url, url)
    app.backend.mark_as_done("done", 3)

    def program():
        return app.AsyncResult("done").get(on_message=print)

    with playhead.run("program"):
        assert program() == 3

    assert "a wait for a Celery result with a callback" in playhead.load("last").unsupported
    assert "does not record a wait for a Celery result" in divergence(program)
