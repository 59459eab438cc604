"""`init(per_request=True)`, and replays of a request in the test's own process."""

import asyncio
import contextlib
import datetime
import functools
import json
import os
import pickle
import sqlite3
import uuid
from pathlib import Path

import flask
import httpx
import jwt
import pytest
import sqlalchemy
import werkzeug.test
from django.core.files.storage.base import Storage
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

import playhead
from playhead.recorder.service import request as request_nodes
from playhead.recorder.service import run as request_runs
from tests.support.programs import PYTHON, cli, cli_json, python, write
from tests.support.services import run_ids, text_of


@playhead.tool
def shout(text):
    return text.upper()


@pytest.fixture(autouse=True)
def _per_request():
    with sqlite3.connect("shop.db") as connection:
        connection.executescript(
            "CREATE TABLE plans (name, price); INSERT INTO plans VALUES ('gold', 40), ('tin', 5)"
        )
    connection.close()
    playhead.init(per_request=True)


def price_of(plan):
    connection = sqlite3.connect("shop.db")
    try:
        return connection.execute("SELECT price FROM plans WHERE name = ?", [plan]).fetchone()[0]
    finally:
        connection.close()


def shop(price=price_of):
    app = flask.Flask("shop")

    @app.route("/<plan>", methods=["GET", "POST"])
    def answer(plan):
        text = f"{plan} costs {price(plan)}{len(flask.request.data) or ''}"
        return shout(text) if "loud" in flask.request.args else text

    return app


def get(app, path, **options):
    with app.test_client().open(path, **options) as response:
        return response.text


def stored():
    playhead.flush()
    return list(map(playhead.load, run_ids()))


def kinds(recording):
    return [node.kind for node in recording.nodes]


def test_a_request_with_queries_alone_stores_nothing_and_one_with_a_tool_has_them():
    app = shop()
    assert get(app, "/tin") == "tin costs 5"
    assert stored() == []
    assert get(app, "/gold?loud") == "GOLD COSTS 40"
    (recording,) = stored()
    assert kinds(recording) == ["agent", "db", "tool"]
    assert "tin" not in recording.nodes[1].input["parameters"]

    os.remove("shop.db")
    replay = playhead.replay(recording)
    assert replay.run(shop())["body"] == "GOLD COSTS 40"
    assert replay.report.proven


def test_a_replay_is_not_served_what_an_earlier_one_left_in_a_cache():
    app = shop(cached := functools.lru_cache(price_of))
    get(app, "/gold?loud")
    cached.cache_clear()
    with playhead.off(), sqlite3.connect("shop.db") as connection:
        connection.execute("UPDATE plans SET price = 50")
    connection.close()
    get(app, "/gold"), get(app, "/gold?loud")
    assert (cached.cache_info().hits, cached.cache_info().misses) == (1, 1)

    cheap, dear = stored()
    assert [playhead.replay(run).run(app)["body"] for run in (cheap, dear, cheap)] == [
        "GOLD COSTS 40",
        "GOLD COSTS 50",
        "GOLD COSTS 40",
    ]


def test_a_cached_function_that_uses_another_inherits_each_call_once():
    def service():
        inner = functools.cache(price_of)
        outer = functools.cache(lambda plan: inner(plan) + price_of("tin"))
        return shop(lambda plan: (outer(plan), inner(plan), outer(plan)))

    app = service()
    get(app, "/gold"), get(app, "/gold?loud")
    (recording,) = stored()
    assert [node.input["parameters"] for node in recording.select("db")] == [["gold"], ["tin"]]
    assert playhead.replay(recording).run(service())["body"] == "GOLD COSTS (45, 40, 45)"


def test_a_cached_function_behaves_as_it_does_unrecorded():
    program = """
        import functools, inspect, pickle

        @functools.lru_cache(maxsize=2, typed=True)
        def double(x: int):
            "Twice."
            return [x * 2]

        @functools.cache
        def depth(n):
            return n and 1 + depth(n - 1)

        print(double(1) is double(1), double(1.0), double(3), double.cache_info(), depth(300))
        print(double.cache_parameters(), inspect.signature(double), double.__doc__)
        print(pickle.loads(pickle.dumps(double)) is double, double.__wrapped__(2))
    """
    plain = python(write("cached.py", program))
    recorded = python("-m", "playhead", "record", "--per-request", "--", PYTHON, "cached.py")
    assert (recorded.stdout, recorded.stderr) == (plain.stdout, "")
    assert "CacheInfo(hits=1, misses=3" in plain.stdout


def test_a_body_past_the_limit_reaches_the_application_and_marks_the_run():
    size = 17 << 20
    assert get(shop(), "/tin?loud", method="POST", data=b"x" * size) == f"TIN COSTS 5{size}"
    (recording,) = stored()
    assert recording.unsupported == ("a request body of over 16 MB",)
    with pytest.raises(playhead.Divergence):
        playhead.replay(recording).run(shop())


def test_a_request_that_holds_too_much_before_its_first_call_has_a_gap(monkeypatch):
    monkeypatch.setattr(request_runs, "_MAX_HELD_BYTES", 20_000)
    app = shop(lambda plan: sum(price_of(plan) for _ in range(50)))
    assert get(app, "/tin?loud") == "TIN COSTS 250"
    (recording,) = stored()
    assert "before its first model call" in recording.gaps[0]


def test_an_agent_outside_any_request_is_a_run_of_its_own():
    playhead.agent(lambda: shout("warm"), name="warm_up")()
    get(shop(), "/gold?loud")
    playhead.agent(lambda: shout(f"for {price_of('tin')}"), name="nightly")()
    warm_up, request, nightly = stored()
    assert kinds(nightly) == ["agent", "db", "tool"]
    assert warm_up.id in [run.id for run in request.startup_runs]
    assert "FOR 5" not in text_of(request)


def test_a_task_that_never_ends_holds_its_run_only_for_a_while(monkeypatch):
    monkeypatch.setattr(request_nodes, "BACKGROUND_SECONDS", 0.2)
    tasks = []

    async def answer(request):
        tasks.append(asyncio.create_task(asyncio.Event().wait()))
        return PlainTextResponse(shout("hello"))

    async def serve():
        transport = httpx.ASGITransport(Starlette(routes=[Route("/", answer)]))
        async with httpx.AsyncClient(transport=transport, base_url="http://shop") as client:
            assert (await client.get("/")).text == "HELLO"
        while not await asyncio.to_thread(run_ids):
            await asyncio.sleep(0.05)

    asyncio.run(serve())
    (recording,) = stored()
    replay = playhead.replay(recording)
    assert replay.run(Starlette(routes=[Route("/", answer)]))["body"] == "HELLO"
    assert replay.report.proven


def test_a_request_that_is_killed_replays_as_far_as_it_got():
    program = """
        import os, signal, flask, playhead

        app, GREETING = flask.Flask(__name__), os.environ["GREETING"]
        die = playhead.tool(lambda text: os.kill(os.getpid(), signal.SIGKILL), name="die")
        app.post("/")(lambda: die(GREETING + flask.request.json["name"]))

        if __name__ == "__main__":
            app.test_client().post("/", json={"name": "Ada"})
    """
    command = "-m", "playhead", "record", "--per-request", "--", PYTHON, write("web.py", program)
    assert python(*command, env={"GREETING": "Hi, "}).returncode == 137
    report = cli_json("replay", "last", status=1)
    assert "incomplete run stopped at tool:die#1" in report["divergence"]["message"]


def test_a_token_that_is_made_with_uuid_is_not_stored():
    def service():
        app = flask.Flask("shop")

        @app.post("/")
        def sign_up():
            token, order = uuid.uuid4().hex, str(uuid.uuid4())
            with contextlib.closing(sqlite3.connect(":memory:")) as connection:
                connection.execute("CREATE TABLE logins (token)")
                connection.execute("INSERT INTO logins (token) VALUES (?)", [token])
            return {"greeting": shout("welcome"), "yours": token, "order": order}

        return app

    answer = json.loads(get(service(), "/", method="POST"))
    (recording,) = stored()
    token = uuid.UUID(answer["yours"])
    assert not any(str(form) in text_of(recording) for form in (token.hex, token.int))
    assert playhead.replay(recording).run(service())["body"]["order"] == answer["order"]


@pytest.mark.parametrize("where", ["query_string", "data"])
def test_a_jwt_in_a_query_or_a_form_keeps_its_claims(where):
    key = "k" * 32
    token = jwt.encode({"sub": "ada"}, key)
    app = shop(lambda plan: jwt.decode(flask.request.values["token"], key, ["HS256"])["sub"])
    app.before_request(lambda: shout("hello") and None)
    assert get(app, "/gold", method="POST", **{where: {"token": token}}) == "gold costs ada"
    (recording,) = stored()
    assert token.rpartition(".")[2] not in text_of(recording)
    assert playhead.replay(recording).run(app)["body"] == "gold costs ada"


def test_a_step_that_the_route_calls_a_token_is_not_stored():
    token, app = "Zk3vQ8rLw1XyT5uB7nHs2Jd9", flask.Flask("shop")
    app.get("/<plan>/<string:token>")(lambda plan, token: shout(f"{plan} {len(token)}"))
    get(app, f"/gold/{token}")
    (recording,) = stored()
    assert recording.input["path"].startswith("/gold/[REDACTED:")
    assert token not in text_of(recording)


def test_a_run_ends_though_middleware_never_closes_the_response():
    app = shop()

    def middleware(environ, start_response):
        return list(app(environ | {"shop.tenant": "acme"}, start_response))

    app.before_request(lambda: shout(flask.request.environ["shop.tenant"]))
    assert werkzeug.test.Client(middleware).get("/gold").text == "ACME"
    (recording,) = stored()
    assert playhead.replay(recording).run(app)["body"] == "ACME"


def test_what_outer_middleware_adds_to_the_scope_is_replayed():
    async def answer(request):
        request.session["visits"] += 1
        said = f"{request.scope['tenant']} {request.state.plan} {request.session['visits']}"
        return PlainTextResponse(shout(said))

    app = Starlette(routes=[Route("/", answer)])

    async def middleware(scope, receive, send):
        added = {"tenant": "acme", "session": {"visits": 1}, "shared": {"bob": "his diary"}}
        await app(scope | added | {"state": {"plan": "gold"}}, receive, send)

    client = httpx.AsyncClient(transport=httpx.ASGITransport(middleware))
    assert asyncio.run(client.get("http://shop/")).text == "ACME GOLD 2"
    (recording,) = stored()
    assert "his diary" not in text_of(recording)
    assert playhead.replay(recording).run(app)["body"] == "ACME GOLD 2"


def test_an_upload_whose_name_is_taken_gets_the_recorded_name():
    storage = Storage()
    app = shop(lambda plan: storage.get_alternative_name(plan, ".txt"))
    answer = get(app, "/gold?loud")
    assert playhead.replay(*stored()).run(app)["body"] == answer


def test_what_a_request_sets_as_it_connects_is_in_no_other_run():
    def service():
        engine = sqlalchemy.create_engine("sqlite:///shop.db", poolclass=sqlalchemy.NullPool)

        @sqlalchemy.event.listens_for(engine, "connect")
        def for_the_tenant(connection, _):
            connection.execute(f"PRAGMA busy_timeout = {flask.request.args['tenant']}")

        def price(plan):
            with engine.connect() as connection:
                return connection.scalar(sqlalchemy.text("SELECT max(price) FROM plans"))

        return shop(price)

    app = service()
    get(app, "/gold?tenant=7654321"), get(app, "/gold?loud&tenant=1")
    (recording,) = stored()
    assert "7654321" not in text_of(recording)
    assert playhead.replay(recording).run(service())["body"] == "GOLD COSTS 40"


@pytest.mark.parametrize(
    ("value", "is_loaded"), [(datetime.date(2030, 1, 2), True), (Path("gold"), False)]
)
def test_an_untrusted_recording_runs_no_code_through_a_pickle(
    value, is_loaded, tmp_path, monkeypatch
):
    with playhead.off(), sqlite3.connect("shop.db") as connection:
        connection.execute("UPDATE plans SET price = ?", [pickle.dumps(value)])
    connection.close()
    app = shop(lambda plan: pickle.loads(price_of(plan)))
    answer = get(app, "/gold?loud")
    assert playhead.replay(stored()[0]).run(app)["body"] == answer

    cli("export", "last", "-o", "run.playhead")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
    replay = playhead.replay("run.playhead")
    if is_loaded:
        assert replay.run(app)["body"] == answer
    else:
        with pytest.raises(playhead.Divergence, match=r"pickle names pathlib.*untrusted"):
            replay.run(app)


@pytest.mark.parametrize(("module", "is_served"), [("site_settings", True), ("antigravity", False)])
def test_an_untrusted_recording_chooses_no_import_from_outside_the_project(
    module, is_served, tmp_path, monkeypatch
):
    write("site_settings.py", "")
    monkeypatch.setenv("SHOP_SETTINGS_MODULE", module)
    app = shop(lambda plan: os.environ.get("SHOP_SETTINGS_MODULE"))
    get(app, "/gold?loud"), stored()
    cli("export", "last", "-o", "run.playhead")
    monkeypatch.delenv("SHOP_SETTINGS_MODULE")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
    replay = playhead.replay("run.playhead", live="tool:shout", match="order")
    assert replay.run(app)["body"] == f"GOLD COSTS {module.upper() if is_served else 'NONE'}"
