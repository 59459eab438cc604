"""Under `--per-request`, each Celery task that calls a model is a run, which replays alone."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.integrations.jobs.workers import ASK, all_text, assert_replays, job_runs
from tests.support.programs import PYTHON, cli, python, write

TASKS = """
import os
import redis
from celery import Celery, signals
from model import ask

URL = os.environ["REDIS_URL"]
app, settings = Celery(broker=URL, backend=URL), {}

@signals.worker_init.connect
def load_style(**_):
    settings["style"] = redis.from_url(URL).get("style").decode()

@signals.worker_process_init.connect
def load_language(**_):
    settings["language"] = redis.from_url(URL).get("language").decode()

@app.task(track_started=True)
def clean(text):
    return text.strip()

@app.task(bind=True)
def summarise(self, text):
    answer = ask(f"{settings} {text}")
    self.update_state(state="PROGRESS", meta={"done": 1})
    if not self.request.retries:
        raise self.retry(countdown=0)
    return [answer, self.request.id, self.request.headers]

@app.task
def fail():
    raise ValueError(ask("Fail."))
"""

SEND = """
import playhead, tasks
playhead.init()
tasks.clean.delay("another user's words").get(timeout=100)
with playhead.run("request", tags={"user": "u7"}):
    result = (tasks.clean.s(" hello ") | tasks.summarise.s()).delay()
print(result.get(timeout=100), repr(tasks.fail.delay().get(timeout=100, propagate=False)))
"""


@contextlib.contextmanager
def worker(app, environment, *options):
    record = [PYTHON, "-m", "playhead", "record", "--per-request", "--", PYTHON, "-m", "celery"]
    quiet = ["--without-mingle", "--without-gossip", "--concurrency", "1"]
    with open("worker.out", "w") as output:
        process = subprocess.Popen(
            [*record, "-A", app, "worker", *quiet, *options],
            env={**os.environ, **environment},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield
        process.terminate()
        process.wait(60)
        assert "playhead:" not in Path("worker.out").read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.parametrize(
    "options",
    [
        ["--pool", "prefork"],
        pytest.param(["--pool", "prefork", "--max-tasks-per-child", "2"], marks=pytest.mark.slow),
        pytest.param(["--pool", "solo"], marks=pytest.mark.slow),
        pytest.param(["--pool", "threads"], marks=pytest.mark.slow),
    ],
    ids=["prefork", "recycled", "solo", "threads"],
)
def test_each_attempt_of_a_task_is_a_run_that_replays(environment, broker, options):
    write("model.py", ASK), write("tasks.py", TASKS)
    broker.mset({"style": "brief", "language": "English"})

    with worker("tasks", environment, *options):
        sent = python("-c", SEND, env=environment)
        assert sent.returncode == 0, sent.stderr + Path("worker.out").read_text()

    first, second, failed = runs = job_runs()
    task_id = first.root.input["request"]["id"]
    assert sent.stdout == f"['A summary.', '{task_id}', None] ValueError('A summary.')\n"
    assert (first.name, first.root.input["args"]) == ("tasks.summarise", ["hello"])
    assert [node.name for node in first.nodes[1:]] == [
        *("chat", "UPDATE_STATE", "ENQUEUE tasks.summarise")
    ]
    assert first.root.output["state"] == "RETRY"
    assert second.root.output == ["A summary.", task_id, None]
    assert (first.tags, second.tags, second.link) == ({"user": "u7"}, {"user": "u7"}, first.id)
    assert (failed.root.error_text, failed.tags) == ("ValueError: A summary.", {})
    broker.flushall()
    for run in runs:
        assert (run.origin, run.unsupported) == ("recorded", ())
        assert {node.name for each in run.startup_runs for node in each.nodes[1:]} == {"GET"}
        assert "another user" not in all_text(run)
        assert_replays(run)
    assert broker.dbsize() == 0
    assert "no Celery application" in cli("replay", first.id, "--app", "model:ask", status=2).stderr


CANVAS = """
import os
from celery import Celery, Task
from model import ask

class Apologetic(Task):
    def __call__(self, *args, **kwargs):
        return self.run(*args, **kwargs)

    def on_failure(self, *_):
        ask("Say sorry.")

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"], task_cls=Apologetic)

@app.task(autoretry_for=(KeyError,), retry_backoff=2, max_retries=1)
def flaky(api_key):
    raise KeyError(ask("Try."))

@app.task
def part(given):
    return ask(f"Sum up {given}.")
"""
SEND_CANVAS = """
import celery, playhead, tasks
playhead.init()
with playhead.run("request", tags={"user": "u7"}):
    tasks.flaky.delay(api_key="planted-0123456789").get(100, propagate=False)
    celery.chord([tasks.part.s(1)])(tasks.part.s()).get(100)
"""


@pytest.mark.slow
def test_a_chord_a_retry_with_jitter_and_a_failure_handler_keep_the_tags_and_replay(environment):
    write("model.py", ASK), write("tasks.py", CANVAS)

    with worker("tasks", environment):
        assert python("-c", SEND_CANVAS, env=environment).returncode == 0

    runs = job_runs()
    assert [(run.name, len(run.nodes)) for run in runs] == [
        *[("tasks.flaky", 3)] * 2,
        *[("tasks.part", 2)] * 2,
    ]
    for run in runs:
        assert run.tags == {"user": "u7"}
        assert "planted" not in all_text(run)
        assert_replays(run)


SETTINGS = """
import os
SECRET_KEY, INSTALLED_APPS = "unused", ["django.contrib.contenttypes", "shop"]
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": os.environ["REDIS_URL"],
    }
}
CELERY_BROKER_URL = CELERY_RESULT_BACKEND = os.environ["REDIS_URL"]
"""
APP = """
from celery import Celery
app = Celery("shop")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
"""
DJANGO_TASKS = """
from celery import shared_task
from django.contrib.contenttypes.models import ContentType
from django.core.cache import cache
from model import ask

@shared_task
def summarise(text):
    return cache.get_or_set(text, lambda: ask(text))
"""


def test_a_django_task_replays_with_its_settings_and_discovered_tasks(environment):
    write("model.py", ASK), write("shop/__init__.py", ""), write("shop/settings.py", SETTINGS)
    write("shop/celery.py", APP), write("shop/tasks.py", DJANGO_TASKS)
    environment["DJANGO_SETTINGS_MODULE"] = "shop.settings"
    send = "from shop.celery import app; app.send_task('shop.tasks.summarise', ['hi']).get(100)"

    with worker("shop", environment, "--pool", "solo"):
        assert python("-c", send, env=environment).returncode == 0

    [run] = job_runs()
    assert run.root.output == "A summary."
    assert_replays(run)
