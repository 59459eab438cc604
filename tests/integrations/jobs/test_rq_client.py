"""Enqueueing an RQ job is one node, which a replay serves without sending anything."""

import json
from datetime import timedelta

import pytest
import redis
from rq import Queue, Retry, SimpleWorker
from rq.job import Job

import playhead
from tests.support.redis_server import NOWHERE
from tests.support.replays import divergence, replayed

HERE = __name__


def summarise(user, lines=()):
    return {"to": user, "lines": len(lines)}


@pytest.fixture
def queue(broker, log):
    return Queue("mail", connection=broker)


def round_trip(program, queue):
    """Record `program(queue)` and replay it with no server. Give its result and its queries."""
    with playhead.run("program", tags={"user": "u7"}):
        result = program(queue)
    recording = playhead.load("last")
    assert not recording.unsupported
    assert replayed(lambda: program(Queue("mail", connection=redis.from_url(NOWHERE)))) == result
    return result, [node for node in recording.nodes if node.kind == "db"]


def test_enqueueing_is_one_readable_node_that_gives_the_recorded_job(queue):
    def program(queue):
        lines = ["a"]
        job = queue.enqueue(summarise, "ann", lines=lines, retry=Retry(2), meta={"step": 1})
        lines.clear()
        return job.id, job.get_status(refresh=False), job.enqueued_at, job.meta, job.to_dict()

    (job_id, *_), [node] = round_trip(program, queue)

    assert queue.job_ids == [job_id]
    assert node.name == f"ENQUEUE {HERE}.summarise"
    assert node.input["parameters"] == {
        "function": f"{HERE}.summarise",
        "args": ["ann"],
        "kwargs": {"lines": ["a"]},
        "queue": "mail",
        "meta": {"step": 1},
        "timeout": 180,
        "retries_left": 2,
        "retry_intervals": [0],
    }


def test_a_changed_argument_diverges_and_sends_nothing(queue):
    round_trip(lambda queue: queue.enqueue(summarise, "ann").id, queue)

    assert "parameters.args[0] differs" in divergence(lambda: queue.enqueue(summarise, "bob"))
    assert len(queue) == 1


def test_scheduled_dependent_and_batched_jobs_replay(queue):
    def program(queue):
        first = queue.enqueue_in(timedelta(hours=1), summarise, "a")
        second = queue.enqueue(summarise, "b", depends_on=first)
        batch = queue.enqueue_many([Queue.prepare_data(summarise, [each]) for each in "cd"])
        return [(job.id, job.args, job.get_status()) for job in (first, second, *batch)]

    jobs, nodes = round_trip(program, queue)

    assert [status for *_, status in jobs] == ["scheduled", "deferred", "queued", "queued"]
    assert [node.name.split()[0] for node in nodes] == ["ENQUEUE"] * 3 + ["HGET"] * 4


def test_a_job_on_the_programs_own_pipeline_replays_and_carries_the_tags(queue, broker):
    def program(queue):
        with queue.connection.pipeline() as pipeline:
            job = queue.enqueue(summarise, "ann", pipeline=pipeline)
            pipeline.incr("sent").execute()
        return job.id

    job_id, _ = round_trip(program, queue)

    assert b"u7" in broker.hget(f"rq:job:{job_id}", "playhead_carrier")
    assert broker.get("sent") == b"1"


def test_a_synchronous_queue_runs_the_job_in_the_replay_too(queue):
    def program(queue):
        inline = Queue(connection=queue.connection, is_async=False)
        return inline.enqueue(summarise, "ann").return_value()

    assert round_trip(program, queue)[0] == {"to": "ann", "lines": 0}


def test_a_job_and_its_result_are_read_as_text_that_redaction_reaches(queue):
    playhead.init(redact=["email"])
    job_id = queue.enqueue(summarise, "ann@shop.com", ["x"]).id
    worker = SimpleWorker([queue], connection=queue.connection)
    worker.execute_job(queue.fetch_job(job_id), queue)

    def program():
        job = Job.fetch(job_id, connection=queue.connection)
        return job.args[0], job.return_value()

    with playhead.run("program"):
        assert program() == ("ann@shop.com", {"to": "ann@shop.com", "lines": 1})
    with playhead.replay("last") as replay:
        address, result = program()

    assert address.startswith("redacted-email-")
    assert result == {"to": address, "lines": 1}
    assert "ann@" not in json.dumps([node.output_data for node in replay.recording.nodes])


def test_an_override_gives_the_jobs_id(queue):
    round_trip(lambda queue: queue.enqueue(summarise, "ann").id, queue)

    with playhead.replay("last", override={"db#1": {"id": "mine"}}):
        assert queue.enqueue(summarise, "ann").id == "mine"
