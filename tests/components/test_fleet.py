"""Agents → Collector → Kafka → two Collectors → two `collect` processes: `make test-fleet`."""

import time

import pytest

import playhead
from tests.components import agents, kafka
from tests.components.agents import OWN_LOG, entries
from tests.components.servers import TOKEN
from tests.support.programs import cli, cli_json

pytestmark = [pytest.mark.components, pytest.mark.timeout(3600)]

RUNS, STEPS = 1000, 4
LOGS = ["a", "b"]
# With the Collector's defaults, a silent consumer's partitions go to another after 10 s.
ABSENCE = 20


def test_each_run_arrives_whole_in_one_log_though_a_consumer_is_restarted(servers):
    broker = kafka.start(servers)
    kafka.create_topic(broker)
    collects = [servers.collect(log) for log in LOGS]
    consumer, _ = (
        servers.collector(
            "kafka-consumer.yaml",
            name=f"consumer-{collect.log}",
            KAFKA_BROKER=broker,
            CONSUMER_NAME=collect.log,
            COLLECT_URL=collect.url,
        )
        for collect in collects
    )
    producer = servers.collector("kafka-producer.yaml", KAFKA_BROKER=broker)
    servers.until(lambda: kafka.partitions_by_consumer(broker) == [6, 6], "both consumers to join")

    began = time.monotonic()
    with agents.crowd(producer, RUNS, STEPS) as step:
        step()
        servers.until(lambda: sum(map(entries, LOGS)) >= RUNS, "every run's first span")
        before = entries("a")
        step()
        servers.until(lambda: entries("a") > before, "more spans", every=0.005)
        consumer.kill()
        collects[0].kill()
        at_the_kill = entries("a")
        step()
        time.sleep(ABSENCE)
        servers.start(collects[0])
        servers.start(consumer)
        step()
        servers.until(lambda: len(agents.finished(OWN_LOG)) == RUNS, "the runs to end")
        sent = agents.span_counts(OWN_LOG)
        servers.until(lambda: sum(map(entries, LOGS)) >= len(sent), "every span")
    took = time.monotonic() - began

    assert len(sent) == RUNS * (STEPS + 1)
    counts = [agents.span_counts(log) for log in LOGS]
    held = [{run for run, _ in each} for each in counts]
    assert len(held[0] & held[1]) == 0
    assert min(map(len, held)) > RUNS // 4
    assert counts[0] + counts[1] == dict.fromkeys(sent, 1)
    assert at_the_kill < entries("a")
    digests = {
        run: playhead.load(run, log=log).digest
        for log, runs in zip(LOGS, held, strict=True)
        for run in runs
    }
    assert digests == agents.finished(OWN_LOG)
    listed = cli_json("runs", "--log", "a", "--log", "b", "--limit", 2 * RUNS)
    assert sorted((run["id"], run["status"]) for run in listed) == [
        (run, "ok") for run in sorted(digests)
    ]
    for log in LOGS:
        cli("verify", log)
    print(
        f"\n{len(sent)} spans, each once; runs by log: {[len(each) for each in held]}; "
        f"the consumer was killed at {at_the_kill} of {entries('a')} spans; {took:.0f} s"
    )

    # Far above the 1 MB that Kafka and its exporter take by default.
    large = agents.record_weather(producer, size=6_000_000)
    [log] = servers.until(lambda: [x for x in LOGS if agents.arrived(large, x)], "a large run")
    agents.assert_replays(large, log)


def test_what_collect_refuses_for_a_wrong_token_stays_in_kafka(servers):
    broker = kafka.start(servers)
    kafka.create_topic(broker)
    collect = servers.collect("a", PLAYHEAD_COLLECT_TOKEN=TOKEN)
    consumer = servers.collector(
        "kafka-consumer.yaml",
        name="consumer",
        KAFKA_BROKER=broker,
        CONSUMER_NAME="a",
        COLLECT_URL=collect.url,
    )
    original = agents.record_weather(servers.collector("kafka-producer.yaml", KAFKA_BROKER=broker))
    servers.until(lambda: "Status Code 401" in consumer.output.read_text(), "a refusal")
    consumer.stop()
    assert entries("a") == 0

    consumer.environment["PLAYHEAD_COLLECT_TOKEN"] = TOKEN
    servers.start(consumer)
    servers.until(lambda: agents.arrived(original, "a"), "the run")
    agents.assert_replays(original, "a")
