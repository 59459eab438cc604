"""A signed-in request replays with an empty environment, and its recording holds no secret."""

import base64
import hashlib
import hmac
import json
import re
import time
import zlib

import jwt
import pytest
import redis

import playhead
from playhead_exporter.redact import Redactor
from tests.support import redis_server
from tests.support.programs import cli, python, write
from tests.support.services import serving

SECRETS = {
    "JWT_SECRET": "Xq7vK2mN9pR4sT8wY3zB6cD1fG5hJ0kL",
    "SECRET_KEY": "django-insecure-7h$2k!x9(q4w#z&m1v8b*c3n6+p0r5t@y",
    "ANN_API_KEY": "ak-4Hq9Zt2Lm7Xc1Vb8Rn5Ws3",
    "BOB_API_KEY": "bob-key-1",
    "ADMIN_PASSWORD": "sword&fish pie",
    "HOOK_SECRET": "whsec_Jd8Kq2Wm5Zx7Cv1Bn4Rt6Yp9",
}
TOKEN, PASSWORD = "t0Kq8Wm2Zx5Cv7Bn1Rt4Yp6Jd9Hs3Lf", "marlin-spike&7"

SHARED = """
import os

import httpx


def ask(prompt):
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
    reply = httpx.post(os.environ["BACKEND"] + "/v1/chat/completions", json=body).json()
    return reply["choices"][0]["message"]["content"]
"""

REPLAY = """
import json
import sys

import playhead

for run in sys.argv[1:]:
    with playhead.replay(run) as replay:
        replay.run()
    print(json.dumps([replay.report.proven, replay.report.unchecked]))
"""

FASTAPI = """
import hashlib, hmac, os, secrets, time

import jwt, redis
from fastapi import Depends, FastAPI, Form, Header, HTTPException, Request
from fastapi.security import HTTPBasic, HTTPBearer
from pydantic import RedisDsn
from pydantic_settings import BaseSettings
from starlette.middleware.sessions import SessionMiddleware

from shared import ask


class Settings(BaseSettings):
    jwt_secret: str
    redis_url: RedisDsn


settings = Settings()
USERS = {os.environ["ANN_API_KEY"]: "ann", os.environ["BOB_API_KEY"]: "bob"}
PASSWORD, HOOK_SECRET = os.environ["ADMIN_PASSWORD"], os.environ["HOOK_SECRET"].encode()
store = redis.Redis.from_url(str(settings.redis_url), decode_responses=True)
app = FastAPI()
app.add_middleware(SessionMiddleware, secret_key=os.environ["SECRET_KEY"], max_age=60)


def subject(bearer=Depends(HTTPBearer())):
    try:
        return jwt.decode(bearer.credentials, settings.jwt_secret, ["HS256"])["sub"]
    except jwt.InvalidTokenError:
        return "a guest"


@app.get("/jwt")
async def with_jwt(user=Depends(subject)):
    token = jwt.encode({"sub": user, "exp": time.time() + 60}, settings.jwt_secret)
    return {"said": ask(user), "access_token": token}


@app.get("/key")
def with_key(x_api_key=Header(None), api_key=None):
    return ask(USERS.get(x_api_key or api_key, "a guest"))


@app.get("/basic")
def with_basic(given=Depends(HTTPBasic())):
    return ask(f"{given.username} {given.password == PASSWORD}")


@app.get("/opaque")
def with_opaque_token(bearer=Depends(HTTPBearer())):
    hashed = hashlib.sha256(bearer.credentials.encode()).hexdigest()
    user = store.get(f"session:{bearer.credentials}") or store.get(f"hashed:{hashed}")
    return ask(f"{user} {store.hget(f'user:{user}', 'token_hash') == hashed}")


@app.post("/login")
def login(request: Request, name=Form(), password=Form()):
    if password != PASSWORD:
        raise HTTPException(401)
    store.set(f"session:{(token := secrets.token_urlsafe())}", name)
    request.session.update(user=name, visits=0)
    return [ask(name), token]


@app.get("/session")
def with_session(request: Request):
    request.session["visits"] += 1
    return ask(f"{request.session} {request.cookies['lang']}")


@app.post("/hook")
async def hook(request: Request, stripe_signature=Header()):
    sent = dict(each.split("=") for each in stripe_signature.split(","))
    made = hmac.new(HOOK_SECRET, sent["t"].encode() + await request.body(), "sha256").hexdigest()
    return ask(f"{sent['t']} {hmac.compare_digest(made, sent['v1'])}")
"""

FLASK = """
import os

from flask import Flask, abort, request, session
from werkzeug.security import check_password_hash

from shared import ask

app = Flask(__name__)
app.secret_key, HASH = os.environ["SECRET_KEY"], os.environ["ANN_HASH"]
app.permanent_session_lifetime = 3


@app.post("/login")
def login():
    if not check_password_hash(HASH, request.json["password"]):
        abort(401)
    session.permanent = True
    session.update(user="ann", cart=["tea"] * 30, access_token=request.json["access_token"])
    return ask("ann")


@app.get("/fixed")
def with_a_key_in_the_source():
    return ask("ann") if request.headers["X-API-Key"] == "written-here-1" else abort(401)


@app.get("/chat")
def chat():
    return ask(f"{session.get('user')} {len(session.get('cart', ()))}")
"""

DJANGO = """
import os, sys

import django
from django.conf import settings

settings.configure(
    SECRET_KEY=os.environ["SECRET_KEY"],
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=[f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions")],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}},
    CACHES={
        "default": {
            "BACKEND": "django.core.cache.backends.redis.RedisCache",
            "LOCATION": os.environ["REDIS_URL"],
        }
    },
    SESSION_ENGINE="django.contrib.sessions.backends." + os.environ["SESSIONS"],
)
django.setup()

from django.contrib import auth
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.middleware.csrf import get_token
from django.urls import path

from shared import ask

PBKDF2PasswordHasher.iterations = 1000


def login(request):
    if request.method == "GET":
        return HttpResponse(get_token(request))
    if user := auth.authenticate(username="ann", password=request.POST["password"]):
        auth.login(request, user)
    return HttpResponse(f"{ask(str(user))} <input value='{get_token(request)}'>")


def chat(request):
    request.session["turns"] = turns = request.session.get("turns", 0) + 1
    return HttpResponse(ask(f"{request.user} {turns} {list(request.FILES)}"))


urlpatterns = [path("login", login), path("chat", chat)]
app = get_wsgi_application()

if __name__ == "__main__":
    from django.core.management import call_command

    call_command("migrate", verbosity=0)
    print(auth.get_user_model().objects.create_user("ann", password=sys.argv[1]).password)
"""


@pytest.fixture(scope="module")
def store():
    with redis_server.running() as started, redis.Redis.from_url(started.url) as client:
        client.url = started.url
        yield client


@pytest.fixture
def env(model, store, monkeypatch):
    write("shared.py", SHARED)
    monkeypatch.delenv("BACKEND")
    return {**SECRETS, "BACKEND": model.url, "REDIS_URL": store.url}


def prompts(model):
    return [request.json["messages"][0]["content"] for request in model.requests]


def readable(text):
    """Give the text, and whatever is encoded in it as signed values encode their payloads."""
    for found in re.findall(r"\beJ[\w-]{16,}|\bey[\w+/-]{16,}", text):
        data = base64.urlsafe_b64decode(found + "==")
        text += (zlib.decompress(data) if found.startswith("eJ") else data).decode("latin-1")
    return text


def replay_all(runs, hidden, env=None):
    """Require the runs to be proven and to hold nothing `hidden`. Give what each left unchecked."""
    for recording in map(playhead.load, runs):
        nodes = [node for run in (recording, *recording.linked) for node in run.nodes]
        stored = readable(repr([vars(node) for node in nodes]))
        assert [each for each in (*SECRETS.values(), *hidden) if each in stored] == []
        data = [[node.input_data, node.output_data, dict(node.variables)] for node in nodes]
        assert Redactor().data(data) == data  # Or `playhead collect` would give the run a gap.
    done = python(write("replay_all.py", REPLAY), *runs, env=env)
    assert done.returncode == 0, done.stderr
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert [proven for proven, _ in reports] == [True] * len(runs), reports
    return [" ".join(unchecked) for _, unchecked in reports]


def test_fastapi(env, model, store):
    write("main.py", FASTAPI)
    hashed = hashlib.sha256(TOKEN.encode()).hexdigest()
    store.mset({"session:tok-eve": "eve", f"hashed:{hashed}": "ann"})
    store.hset("user:ann", "token_hash", hashed)
    keys = SECRETS["JWT_SECRET"], "another" * 5
    tokens = [jwt.encode({"sub": "ann", "exp": time.time() + 300}, key) for key in keys]
    signature = hmac.new(SECRETS["HOOK_SECRET"].encode(), b"17{}", "sha256").hexdigest()
    with serving("-m", "uvicorn", "main:app", "--port", "{port}", env=env) as service:
        client = service.client
        for path, token in zip(
            ["/jwt"] * 2 + ["/opaque"] * 2, [*tokens, "tok-eve", TOKEN], strict=True
        ):
            client.get(path, headers={"Authorization": f"Bearer {token}"})
        for key in (SECRETS["ANN_API_KEY"], SECRETS["BOB_API_KEY"], "eve-key-1"):
            client.get("/key", headers={"X-API-Key": key})
        client.get("/key", params={"api_key": SECRETS["ANN_API_KEY"]})
        for password in (SECRETS["ADMIN_PASSWORD"], PASSWORD):
            client.get("/basic", auth=("ann", password))
        form = {"name": "ann", "password": SECRETS["ADMIN_PASSWORD"]}
        new_token = client.post("/login", data=form).json()[1]
        cookie = client.cookies["session"]
        client.cookies["lang"] = "en"
        client.get("/session")
        for sent in (signature, signature[::-1]):
            client.post("/hook", content=b"{}", headers={"Stripe-Signature": f"t=17,v1={sent}"})
        runs = service.wait_for_runs(14)
    assert prompts(model) == [
        *("ann", "a guest", "eve False", "ann True", "ann", "bob", "a guest", "ann"),
        *("ann True", "ann False", "ann", "{'user': 'ann', 'visits': 1} en", "17 True", "17 False"),
    ]
    signatures = [each.rpartition(".")[2] for each in (*tokens, cookie)]
    basic = base64.b64encode(f"ann:{SECRETS['ADMIN_PASSWORD']}".encode()).decode()
    hidden = [*signatures, "tok-eve", TOKEN, hashed, "fish", PASSWORD, basic, new_token, signature]
    unchecked = replay_all(runs, hidden)
    assert [n for n, text in enumerate(unchecked) if "not checked again" in text] == [
        0,
        1,
        11,
        12,
        13,
    ]
    assert (
        tokens[0].rpartition(".")[0]
        in playhead.load(runs[0]).root.input["headers"]["authorization"]
    )
    # On a laptop that has keys of its own, the request is given those.
    replay_all(runs[4:10], [], {name: f"{name.lower()}-for-tests" for name in SECRETS})


def test_flask(env, model):
    from werkzeug.security import generate_password_hash

    write("main.py", FLASK)
    env["ANN_HASH"] = generate_password_hash(PASSWORD, "pbkdf2:sha256:10")
    with serving("-m", "flask", "--app", "main", "run", "--port", "{port}", env=env) as service:
        service.client.post("/login", json={"password": PASSWORD, "access_token": TOKEN})
        cookie = service.client.cookies["session"]
        for sent in (cookie, cookie[:-9] + "A" * 9):
            service.client.get("/chat", headers={"Cookie": f"session={sent}"})
        time.sleep(4)
        service.client.get("/chat", headers={"Cookie": f"session={cookie}"})
        service.client.get("/fixed", headers={"X-API-Key": "written-here-1"})
        *runs, fixed = service.wait_for_runs(5)
    assert prompts(model) == ["ann", "ann 30", "None 0", "None 0", "ann"]
    replay_all(runs, [PASSWORD, TOKEN, env["ANN_HASH"][-20:], cookie[-20:]])
    assert "credentials are placeholders" in cli("replay", fixed, status=1).stderr


@pytest.mark.parametrize(
    "sessions",
    [
        "db",
        "cache",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("cached_db", "signed_cookies")),
    ],
)
def test_django(env, model, sessions):
    env["SESSIONS"] = sessions
    hashed = python(write("main.py", DJANGO), PASSWORD, env=env).stdout.strip()
    with serving("-m", "gunicorn", "main:app", "-b", "127.0.0.1:{port}", env=env) as service:
        client = service.client
        hidden = [client.get("/login").text, client.cookies["csrftoken"]]
        for password in ("a guess", PASSWORD):
            form = {"csrfmiddlewaretoken": hidden[0], "password": password}
            hidden.append(client.post("/login", data=form).text[-66:-2])
        client.post("/chat", headers={"X-CSRFToken": client.cookies["csrftoken"]})
        form = {"csrfmiddlewaretoken": hidden[-1]}
        client.post("/chat", data=form, files={"photo": b"\xff\xd8\0"})
        hidden += [value[-32:] for value in client.cookies.values()]
        client.get("/chat", headers={"Cookie": f"sessionid={TOKEN.lower()}"})
        runs = service.wait_for_runs(5)
    assert prompts(model) == ["None", "ann", "ann 1 []", "ann 2 ['photo']", "AnonymousUser 1 []"]
    salt = "django.contrib.auth.models.AbstractBaseUser.get_session_auth_hash"
    key = hashlib.sha256((salt + SECRETS["SECRET_KEY"]).encode()).digest()
    auth_hash = hmac.new(key, hashed.encode(), "sha256").hexdigest()
    replay_all(runs, [*hidden, "a guess", PASSWORD, *hashed.split("$")[2:], auth_hash])
