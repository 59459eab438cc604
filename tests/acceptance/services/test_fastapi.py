"""A FastAPI service with a job and a second service replays on a laptop, with no code change."""

import httpx
import psycopg

from tests.acceptance.services import checks
from tests.acceptance.services.customers import (
    EXHAUSTIVE,
    TURNS,
    all_at_once,
    as_arguments,
    customers,
)
from tests.acceptance.services.hosts import Laptop, free_port

TURN, CHECK, JOB = "POST /threads/{thread_id}/messages", "POST /check", "helpdesk.jobs.summarise"


def talk(url, user):
    with httpx.Client(base_url=url, timeout=300) as client:
        login = client.post("/token", json={"username": user.name, "password": user.password})
        token = login.raise_for_status().json()["access_token"]
        user.secrets.append(token.rpartition(".")[2])
        client.headers["Authorization"] = f"Bearer {token}"
        for text in user.messages:
            reply = client.post(f"/threads/{user.session}/messages", json={"message": text})
            assert f"Goodbye, Dr {user.name}" in reply.text


def serve(production, users, moderation):
    """Run the services until every user is done and every job has run."""
    port = free_port()
    production.record(f"gunicorn moderation:app --threads 8 --keep-alive 75 --bind {moderation}")
    production.record(f"uvicorn helpdesk.main:app --workers 2 --port {port}")
    production.record(f"rq worker --url {production.variables['REDIS_URL']}")
    production.wait_for_server(f"http://{moderation}")
    production.wait_for_server(url := f"http://127.0.0.1:{port}")
    all_at_once(lambda user: talk(url, user), users)
    jobs = sum(user.refunds for user in users)
    with psycopg.connect(production.variables["DATABASE_URL"], autocommit=True) as database:
        production.wait_until(lambda: database.execute("table summaries").rowcount == jobs)


def test_every_run_replays_from_its_bundle(deploy, tmp_path):
    users, moderation = customers(), f"127.0.0.1:{free_port()}"
    with deploy(
        JWT_SECRET="planted-secret-for-tokens-0123456789",
        MODERATION_URL=f"http://{moderation}",
        PLAYHEAD_PROPAGATE=moderation,
    ) as production:
        hashes = production.run(f"python -m helpdesk.seed {as_arguments(users)}").split()
        serve(production, users, moderation)
    assert "Traceback" not in production.output

    laptop = Laptop(tmp_path / "laptop", production.verifier_key)
    runs = checks.export_each_run(
        production, laptop, users, lambda user: {TURN: TURNS, CHECK: TURNS, JOB: user.refunds}
    )
    checks.none_holds_what_it_must_not(runs, users, hashes)
    checks.the_conversation_is_shown(production, users[0], JOB)
    with laptop:
        checks.each_replays(laptop, runs)

        turn = next(run for run in runs if run["name"] == TURN)
        edit = "helpdesk/auth.py", "User.username == claims", "User.full_name == claims"
        checks.an_edit_is_named(laptop, turn, edit, "db#", "full_name")
        edit = "helpdesk/agent.py", "polite", "curt"
        checks.an_edit_is_named(laptop, turn, edit, "llm#1", "curt")
        edit = "helpdesk/main.py", "Goodbye", "Farewell"
        checks.an_edit_is_named(laptop, turn, edit, f"agent:{TURN}", "Farewell")
    if EXHAUSTIVE:
        checks.a_session_goes_through_the_commands(production, laptop, users[0])
    checks.erasing_takes_all_of_a_user(production, runs, users[0])
