"""Flask and Django services, recorded under gunicorn with several workers."""

from concurrent.futures import ThreadPoolExecutor

import playhead
from tests.support.programs import cli, cli_json, write
from tests.support.services import serving

MODEL = """
    import json, os, httpx

    def payload(text, **more):
        return {"model": "gpt-4o", "messages": [{"role": "user", "content": text}], **more}

    def url():
        return os.environ["BACKEND"] + "/v1/chat/completions"

    def ask(text):
        answer = httpx.post(url(), json=payload(text), verify=False)
        return answer.json()["choices"][0]["message"]["content"]

    def words(text):
        with httpx.stream("POST", url(), json=payload(text, stream=True), verify=False) as response:
            for line in response.iter_lines():
                if line.startswith("data: {"):
                    yield f"data: {json.loads(line[6:])['choices'][0]['delta']}\\n\\n"
"""
FLASK = """
    from concurrent.futures import ThreadPoolExecutor
    import flask
    from werkzeug.middleware.proxy_fix import ProxyFix
    from llm import ask, words

    def create_app(greeting="Hello"):
        app, pool = flask.Flask(__name__), ThreadPoolExecutor(2)
        app.wsgi_app = ProxyFix(app.wsgi_app)

        @app.post("/rooms/<room>")
        def chat(room):
            request = flask.request
            photo = request.files["photo"].read() if request.files else b""
            said = ask(f"{greeting} {room} {request.form['text']} {photo} {request.remote_addr}")
            return {"reply": said}, 201, {"X-Plan": "gold"}

        @app.get("/stream")
        def stream():
            return flask.Response(words(flask.request.args["text"]), mimetype="text/event-stream")

        @app.post("/later")
        def later():
            pool.submit(ask, "later")
            return "", 202

        return app
"""
DJANGO = """
    import json
    from django.conf import settings
    from django.http import JsonResponse, StreamingHttpResponse
    from django.urls import path
    from llm import ask, words

    def chat(request, room):
        return JsonResponse({"reply": ask(json.loads(request.body)["text"])})

    def stream(request):
        return StreamingHttpResponse(words(request.GET["text"]))

    urlpatterns = [path("chat/<int:room>", chat), path("stream", stream)]
"""
SETTINGS = """
    ROOT_URLCONF, SECRET_KEY, ALLOWED_HOSTS = "site_urls", "not secret", ["127.0.0.1"]
    MIDDLEWARE = [f"django.middleware.{x}Middleware" for x in ("common.Common", "gzip.GZip")]
"""
GUNICORN = "-m", "gunicorn", "--bind", "127.0.0.1:{port}", "--workers", "2"


def outcomes():
    return [each["verdict"] for each in cli_json("verify", "--replay")["replays"]]


def test_flask_from_a_factory_with_forms_files_streams_and_threads(model, monkeypatch):
    write("llm.py", MODEL), write("web.py", FLASK)
    with serving(*GUNICORN, "--threads", "2", "web:create_app()") as service:
        client, forwarded = service.client, {"X-Forwarded-For": "203.0.113.9"}
        assert client.get("/missing").status_code == 404
        form = {"text": "hi", "password": "correct-horse-9"}
        answer = client.post("/rooms/caf%C3%A9", data=form, headers=forwarded).json()
        client.post("/rooms/2", data={"text": "look"}, files={"photo": b"\x89PNG\xff\0"})
        with client.stream("GET", "/stream", params={"text": "word " * 500}) as response:
            next(response.iter_lines())
        service.wait_for_runs(3)
        client.post("/later")
        chat, _, left, later = map(playhead.load, service.wait_for_runs(4))
    model.stop()
    monkeypatch.delenv("BACKEND")

    assert answer == {"reply": "You said: Hello café hi b'' 203.0.113.9"}
    assert (chat.name, chat.output["body"]) == ("POST /rooms/<room>", answer)
    assert chat.output["headers"] == {"content-type": "application/json", "x-plan": "gold"}
    assert "correct-horse-9" not in chat.input["body"]
    assert (left.status, left.root.partial) == ("ok", True)
    assert [node.kind for node in later.nodes] == ["agent", "llm"]
    assert outcomes() == ["equal"] * 4

    assert "Howdy" in cli("replay", chat.id, "--app", "web:create_app('Howdy')", status=1).stderr
    write("web.py", FLASK.replace('"gold"', '"silver"'))
    assert "x-plan" in cli("replay", chat.id, status=1).stderr
    for name, cause in [("web", "MODULE:NAME"), ("web:gone", "gone"), ("web:flask", "not an app")]:
        assert cause in cli("replay", chat.id, "--app", name, status=2).stderr
    assert "--app" in cli("replay", chat.id, "--", "python", "web.py", status=2).stderr


def test_django_under_wsgi_and_asgi(model, monkeypatch):
    write("llm.py", MODEL), write("site_urls.py", DJANGO), write("site_settings.py", SETTINGS)
    for name in "wsgi", "asgi":
        maker = f"get_{name}_application"
        write(f"{name}.py", f"from django.core.{name} import {maker}\napplication = {maker}()")
    env = {"DJANGO_SETTINGS_MODULE": "site_settings"}
    with serving(*GUNICORN, "--preload", "wsgi:application", env=env) as service:
        with ThreadPoolExecutor(3) as users:
            texts = [f"user {number} " * 100 for number in range(3)]
            list(users.map(lambda text: service.client.post("/chat/7", json={"text": text}), texts))
        service.client.get("/stream", params={"text": "one two"})
        service.wait_for_runs(4)
    with serving("-m", "uvicorn", "asgi:application", "--port", "{port}", env=env) as service:
        service.client.post("/chat/7", json={"text": "through ASGI"})
        runs = list(map(playhead.load, service.wait_for_runs(5)))
    model.stop()
    monkeypatch.delenv("BACKEND")

    replies = {run.output["body"]["reply"] for run in runs if run.name == "POST /chat/<int:room>"}
    assert replies == {f"You said: {text}" for text in [*texts, "through ASGI"]}
    assert outcomes() == ["equal"] * 5
