"""A Django service with a login and a Celery job replays on a laptop, with no code change."""

import httpx
import redis

from tests.acceptance.services import checks
from tests.acceptance.services.customers import (
    EXHAUSTIVE,
    TURNS,
    all_at_once,
    as_arguments,
    customers,
)
from tests.acceptance.services.hosts import Laptop, free_port

TURN, JOB = "POST /threads/<slug:thread>/messages", "store.chat.tasks.summarise"


def talk(url, user):
    with httpx.Client(base_url=url, timeout=300) as client:

        def post(path, **content):
            headers = {"X-CSRFToken": client.cookies["csrftoken"]}
            return client.post(path, headers=headers, **content).raise_for_status()

        client.get("/health")
        post("/login", data={"username": user.name, "password": user.password})
        user.secrets += client.cookies.values()
        for text in user.messages:
            reply = post(f"/threads/{user.session}/messages", json={"message": text})
            assert reply.json()["greeting"] == f"Goodbye, {user.name}"


def serve(production, users):
    """Run the service until every user is done and every job has run."""
    address = f"127.0.0.1:{free_port()}"
    production.record(f"gunicorn store.wsgi --workers 2 --threads 10 --keep-alive 75 -b {address}")
    production.record("celery --app store worker --concurrency 2")
    production.wait_for_server(f"http://{address}")
    all_at_once(lambda user: talk(f"http://{address}", user), users)
    jobs = sum(user.refunds for user in users)
    with redis.from_url(production.variables["REDIS_URL"]) as results:
        production.wait_until(lambda: len(results.keys("celery-task-meta-*")) == jobs)


def test_every_run_replays_from_its_bundle(deploy, tmp_path):
    users = customers()
    with deploy(
        DJANGO_SECRET_KEY="planted-secret-for-sessions-0123456789", ALLOWED_HOSTS="127.0.0.1"
    ) as production:
        hashes = production.run(f"python -m store.seed {as_arguments(users)}").split()
        serve(production, users)
    assert "Traceback" not in production.output

    laptop = Laptop(tmp_path / "laptop", production.verifier_key)
    runs = checks.export_each_run(
        production, laptop, users, lambda user: {TURN: TURNS, JOB: user.refunds}
    )
    checks.none_holds_what_it_must_not(runs, users, hashes)
    checks.the_conversation_is_shown(production, users[0], JOB)
    with laptop:
        checks.each_replays(laptop, runs)

        turn = next(run for run in runs if run["name"] == TURN)
        edit = "store/chat/assistant.py", '"created_at"', '"-created_at"'
        checks.an_edit_is_named(laptop, turn, edit, "db#", "DESC")
        edit = "store/chat/assistant.py", "polite", "curt"
        checks.an_edit_is_named(laptop, turn, edit, "llm#1", "curt")
        edit = "store/chat/views.py", "Goodbye", "Farewell"
        checks.an_edit_is_named(laptop, turn, edit, f"agent:{TURN}", "Farewell")
    if EXHAUSTIVE:
        checks.a_session_goes_through_the_commands(production, laptop, users[0])
    checks.erasing_takes_all_of_a_user(production, runs, users[0])
