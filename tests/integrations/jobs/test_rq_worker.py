"""Under `--per-request`, each RQ job that calls a model is a run, which replays with no Redis."""

import pytest
from rq import Queue

import playhead
from tests.integrations.jobs.workers import ASK, all_text, assert_replays, job_runs
from tests.support.programs import PYTHON, cli, python, write

TASKS = """
import os
import redis, rq
from model import ask

client = redis.from_url(os.environ["REDIS_URL"])
STYLE = client.get("style").decode()

def summarise(lines, *, to):
    job = rq.get_current_job()
    text = ask(f"{STYLE} {lines.pop()} for {to}")
    job.meta["progress"] += 1
    job.save_meta()
    rq.Queue("later", connection=job.connection).enqueue("tasks.count", text)
    return {"text": text, "job": job.id, "meta": job.meta}

def count(text):
    return client.incr("counted")

class Mailer:
    def __init__(self, sender):
        self.sender = sender

    async def send(self):
        raise ValueError(f"{self.sender}: {ask('Write.')}")
"""

# A worker that stops may wait for its listening thread, which RQ wakes only once a minute.
SETTINGS = """
import os
from redis.client import PubSub

REDIS_URL, run_in_thread = os.environ["REDIS_URL"], PubSub.run_in_thread
PubSub.run_in_thread = lambda self, sleep_time, **more: run_in_thread(self, 0.1, **more)
"""


@pytest.fixture
def queue(broker):
    write("model.py", ASK), write("tasks.py", TASKS)
    broker.set("style", "Briefly:")
    return Queue(connection=broker)


def work(environment, *options, flags=("--per-request",)):
    write("settings.py", SETTINGS)
    worker = ["-m", "rq.cli", "worker", "--burst", "--config", "settings", *options]
    record = ["-m", "playhead", "record", *flags, "--", PYTHON] if flags else []
    done = python(*record, *worker, env=environment)
    assert done.returncode == 0, done.stderr
    assert "playhead:" not in done.stderr


@pytest.mark.parametrize(
    "kind",
    ["Worker", *(pytest.param(x, marks=pytest.mark.slow) for x in ("SimpleWorker", "SpawnWorker"))],
)
def test_a_job_is_a_run_with_its_senders_link_and_tags(queue, environment, broker, log, kind):
    queue.enqueue("tasks.count", "another user's words")
    with playhead.run("request", tags={"user": "u7"}):
        job = queue.enqueue("tasks.summarise", ["hello"], to="ann", meta={"progress": 0})
    sender = playhead.load("last")

    work(environment, "--worker-class", f"rq.worker.{kind}")

    [run] = job_runs()
    result = {"text": "A summary.", "job": job.id, "meta": {"progress": 1}}
    assert job.return_value() == run.root.output == result
    assert (run.name, run.origin, run.unsupported) == ("tasks.summarise", "recorded", ())
    assert (run.root.input["args"], run.root.input["kwargs"]) == ([["hello"]], {"to": "ann"})
    assert (run.tags, run.link) == ({"user": "u7"}, sender.id)
    assert [node.name for node in run.nodes[1:]] == ["chat", "HSET", "ENQUEUE tasks.count"]
    assert [node.name for each in run.startup_runs for node in each.nodes[1:]] == ["GET"]
    assert "another user" not in all_text(run)
    broker.flushall()
    assert_replays(run)
    assert broker.dbsize() == 0


def test_a_failing_method_replays_and_a_changed_prompt_diverges(queue, environment):
    send = "import tasks, rq; rq.Queue(connection=tasks.client).enqueue(tasks.Mailer('shop').send)"
    assert python("-c", send, env=environment).returncode == 0

    work(environment)

    [run] = job_runs()
    assert run.root.error_text == "ValueError: shop: A summary."
    assert_replays(run)
    write("tasks.py", TASKS.replace("Write.", "Write more."))
    assert "Write more" in cli("replay", run.id, status=1).stderr.replace("{+", "")


def test_an_untrusted_recording_needs_app(queue, environment, tmp_path):
    queue.enqueue("tasks.summarise", ["hello"], to="ann", meta={"progress": 0})
    work(environment)
    cli("export", job_runs()[0].id, "-o", "job.playhead")
    stranger = {"XDG_CONFIG_HOME": str(tmp_path / "stranger"), "PLAYHEAD_LOG": "other"}

    assert "--app" in cli("replay", "job.playhead", env=stranger, status=2).stderr
    cli("replay", "job.playhead", "--app", "tasks:summarise", env=stranger)


def test_a_worker_without_playhead_runs_the_job_as_it_was_sent(queue, environment, log):
    with playhead.run("request", tags={"user": "u7"}):
        job = queue.enqueue("tasks.summarise", ["hello"], to="ann", meta={"progress": 0})

    work(environment, flags=())

    assert job.return_value()["meta"] == {"progress": 1}


def test_a_run_inside_a_job_that_is_no_run_gets_the_link_and_tags(queue, environment, log):
    with playhead.run("request", tags={"user": "u7"}):
        queue.enqueue("tasks.summarise", ["hello"], to="ann", meta={"progress": 0})
    sender = playhead.load("last")

    work(environment, flags=("--per-agent",))

    run = playhead.load("last")
    assert (run.name, run.tags, run.link) == ("chat", {"user": "u7"}, sender.id)
