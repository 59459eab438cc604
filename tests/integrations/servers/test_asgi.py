"""FastAPI services that never import Playhead, recorded under uvicorn and replayed without it."""

import contextlib
import shutil
from pathlib import Path

import httpx
import pytest

import playhead
from tests.support.programs import cli, cli_json, python, write
from tests.support.services import run_ids, serving, text_of

APP = """
    import asyncio, contextlib, functools, json, os, threading, time, uuid
    import httpx
    from fastapi import BackgroundTasks, FastAPI, Request
    from fastapi.responses import StreamingResponse

    BACKEND = os.environ["BACKEND"]
    INSTANCE = str(uuid.uuid4())

    def payload(text, **more):
        return {"model": "gpt-4o", "messages": [{"role": "user", "content": text}], **more}

    def ask(text):
        answer = httpx.post(f"{BACKEND}/v1/chat/completions", json=payload(text), verify=False)
        return answer.json()["choices"][0]["message"]["content"]

    @contextlib.asynccontextmanager
    async def lifespan(app):
        async with httpx.AsyncClient(base_url=BACKEND, verify=False) as client:
            async def poll():
                while True:
                    await client.get("/heartbeat")
                    await asyncio.sleep(0.2)
            flags = (await client.get("/flags")).json()
            poller = asyncio.create_task(poll())
            yield {"client": client, "flags": flags}
            poller.cancel()
            await client.post("/goodbye")

    app = FastAPI(lifespan=lifespan)

    @functools.lru_cache
    def policy(plan):
        return httpx.get(f"{BACKEND}/policy/{plan}", verify=False).json(), time.time()

    @app.get("/health")
    def health():
        import lazy
        httpx.get(f"{BACKEND}/visitor/carol", verify=False)
        return policy("gold")

    @app.post("/chat/{room}")
    def chat(room: str, body: dict, request: Request):
        import lazy
        known = [INSTANCE, request.state.flags, policy("gold"), lazy.LIMITS]
        return {"room": room, "reply": ask(f"Answer: {body['text']} {known}")}

    async def words(request, text):
        path, body = "/v1/chat/completions", payload(text, stream=True)
        async with request.state.client.stream("POST", path, json=body) as response:
            async for line in response.aiter_lines():
                if line.startswith("data: {"):
                    yield f"data: {json.loads(line[6:])['choices'][0]['delta']}\\n\\n"
                    yield f": ping {os.urandom(4).hex()}\\n\\n"

    @app.get("/stream")
    async def stream(request: Request, text: str):
        return StreamingResponse(words(request, text), media_type="text/event-stream")

    @app.get("/polling")
    async def polling(request: Request):
        for turn in range(2000):
            await request.state.client.post("/v1/chat/completions", json=payload(str(turn)))
            await asyncio.sleep(0.05)
            if await request.is_disconnected():
                break
        return turn

    @app.post("/later", status_code=202)
    async def later(request: Request, background: BackgroundTasks):
        async def detached():
            await asyncio.sleep(0.05)
            await request.state.client.post("/v1/chat/completions", json=payload("task"))
        request.app.state.task = asyncio.create_task(detached())
        threading.Thread(target=lambda: (time.sleep(0.1), ask("thread"))).start()
        background.add_task(ask, "background")

    @app.post("/crash")
    def crash():
        return 1 / len(ask("") * 0)
"""
LAZY = """
    import os, httpx
    LIMITS = httpx.get(os.environ["BACKEND"] + "/limits", verify=False).json()
"""
UVICORN = "-m", "uvicorn", "app:app", "--port", "{port}"


@pytest.fixture
def app(model):
    write("lazy.py", LAZY)
    return Path(write("app.py", APP))


def titles(run_id):
    return [f"{node.kind}:{node.name}" for node in playhead.load(run_id).nodes]


def test_each_kind_of_request_is_a_run_that_replays(app, model, monkeypatch):
    with serving(*UVICORN) as service:
        client = service.client
        assert client.get("/stream", params={"text": "one two three"}).text.count("data:") == 4
        with client.stream("GET", "/stream", params={"text": "word " * 500}) as response:
            next(response.iter_lines())
        service.wait_for_runs(2)
        with contextlib.suppress(httpx.ReadTimeout):
            client.get("/polling", timeout=0.3)
        service.wait_for_runs(3)
        assert client.post("/later").status_code == 202
        service.wait_for_runs(4)
        assert client.post("/crash").status_code == 500
        whole, left, polled, later, crash = service.wait_for_runs(5)
    model.stop()
    monkeypatch.delenv("BACKEND")

    assert [run["status"] for run in cli_json("runs")] == ["error", "ok", "ok", "ok", "ok"]
    assert playhead.load(whole).output["body"].count("data:") == 4
    assert titles(left) == ["agent:GET /stream", "llm:chat", "state:client_left"]
    assert titles(polled)[-1] == "state:client_left"
    said = [node.input["body"]["messages"][0]["content"] for node in playhead.load(later).nodes[1:]]
    assert sorted(said) == ["background", "task", "thread"]
    assert playhead.load(crash).root.error_text == "ZeroDivisionError: division by zero"
    replays = cli_json("verify", "--replay")["replays"]
    assert [each["verdict"] for each in replays] == ["equal"] * 5


def test_a_bundle_has_the_start_up_and_the_cache_fill_but_no_other_request(
    app, model, monkeypatch, tmp_path
):
    with serving(*UVICORN) as service:
        assert service.client.get("/health").status_code == 200
        assert not Path(".playhead/log.db").exists() or run_ids() == []
        service.client.post("/chat/7", json={"text": "Ada's secret"})
        answer = service.client.post("/chat/8", json={"text": "Bob's question"}).json()
        first, second = service.wait_for_runs(2)
    model.stop()
    recording = playhead.load(second)
    assert (recording.name, recording.output["body"]) == ("POST /chat/{room}", answer)
    assert recording.startup_runs[0].id == playhead.load(first).startup_runs[0].id
    assert "inherited" in cli("show", second).stdout

    cli("export", second, "-o", tmp_path / "bob.playhead")
    stored = text_of(playhead.load(tmp_path / "bob.playhead"))
    assert all(each in stored for each in ("/flags", "/limits", "/policy/gold", "Bob's"))
    assert not any(each in stored for each in ("Ada", "carol"))

    shutil.copytree(".", laptop := tmp_path / "laptop", ignore=lambda *_: {"laptop", ".playhead"})
    monkeypatch.chdir(laptop)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(laptop / "elsewhere"))
    monkeypatch.delenv("BACKEND")
    assert "--app MODULE:NAME" in cli("replay", "bob.playhead", status=2).stderr
    report = cli_json("replay", "bob.playhead", "--app", "app:app")
    assert (report["proven"], report["let_through"]) == (True, [])
    assert any("/goodbye" in note for note in report["notes"])

    for old, new, named in [
        ("Answer: ", "Reply: ", ["llm#1", "[-Answer-]"]),
        ('"room": room', '"room": room * 2', ["agent:POST /chat/{room}#1", "88"]),
        ('"/flags"', '"/switches"', ["/switches", "start-up"]),
    ]:
        write("app.py", APP.replace(old, new))
        message = cli("replay", "bob.playhead", "--app", "app:app", status=1).stderr
        assert all(each in message for each in named), message


def test_a_request_is_kept_gated_and_varied_with_no_driver(app, model):
    write("pyproject.toml", "[project]\nname = 'shop'\n")
    with serving(*UVICORN) as service:
        service.client.post("/chat/7", json={"text": "Write to ada@example.com"})
        (run,) = service.wait_for_runs(1)
    varied = cli_json("vary", run, "-n", "1", "--layer", "model")
    assert varied["layers"][0]["runs"] == 1
    model.stop()

    cli("keep", run, "chat")
    assert "ada@example.com" not in text_of(playhead.load("tests/recordings/chat.playhead"))
    tested = python("-m", "pytest", "-q", "tests")
    assert "1 passed" in tested.stdout, tested.stdout
    gate = cli_json("gate", "tests/recordings", "--limit", "1", "--min-score", "0")
    assert [(x["status"], len(x["scenarios"])) for x in gate["recordings"]] == [("holds", 1)]


WORKER = """
    import asyncio, os, httpx
    from starlette.applications import Starlette
    from starlette.responses import PlainTextResponse
    from starlette.routing import Route

    def create_app():
        queue, workers = asyncio.Queue(), []

        async def ask(text):
            body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
            async with httpx.AsyncClient(verify=False) as client:
                await client.post(os.environ["BACKEND"] + "/v1/chat/completions", json=body)

        async def work():
            while True:
                await ask(await queue.get())

        async def submit(request):
            workers[:] = workers or [asyncio.create_task(work())]
            await queue.put(request.query_params["text"])
            await asyncio.sleep(float(request.query_params["wait"]))
            return PlainTextResponse("queued")

        return Starlette(routes=[Route("/", submit)])
"""


@pytest.mark.parametrize("wait", [0, 2], ids=["after its response", "during it"])
def test_a_worker_that_one_request_started_does_not_bring_it_other_users_work(model, wait):
    write("src/shop/__init__.py", ""), write("src/shop/web.py", WORKER)
    command = "-m", "uvicorn", "--app-dir", "src", "--factory", "shop.web:create_app"
    with serving(*command, "--port", "{port}") as service:
        with contextlib.suppress(httpx.ReadTimeout):
            service.client.get("/", params={"text": "from Ada", "wait": wait}, timeout=0.5)
        while not model.requests:
            pass
        service.client.get("/", params={"text": "from Bob", "wait": 0})
        ada, bob = service.wait_for_runs(2)
    assert "from Ada" in text_of(playhead.load(ada))
    assert "from Bob" not in text_of(playhead.load(ada))
    assert (titles(bob), playhead.load(bob).link) == (["llm:chat"], None)
    assert "application shop.web:create_app()" in cli("show", ada).stdout
    assert cli_json("replay", ada)["proven"]


@pytest.mark.parametrize(
    ("command", "flags", "times"),
    [(UVICORN, (), 1), (("serve.py", "{port}"), (), 1), (UVICORN, ("--per-agent",), 0)],
    ids=["by its command", "by its requests", "not with --per-agent"],
)
def test_recording_a_whole_server_suggests_the_flag(model, command, flags, times):
    write("app.py", WORKER + "\n    app = create_app()\n")
    write("serve.py", "import sys, uvicorn, app\nuvicorn.run(app.app, port=int(sys.argv[1]))")
    with serving(*command, flags=flags) as service:
        assert service.client.get("/missing").status_code == 404
    assert service.output.read_text().count("--per-request") == times
