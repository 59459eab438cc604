"""One Kafka node in KRaft mode, started from its jars."""

import subprocess
import uuid
from pathlib import Path

from tests.components.servers import built, free_address, listens


def java(main, *arguments):
    # The second compiler costs more time than a short test wins back.
    options = ["-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    return ["java", *options, "-cp", f"{built('kafka')}/*", main, *arguments]


def tool(main, *arguments):
    done = subprocess.run(java(main, *arguments), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def start(servers):
    """Start a broker, and give its address."""
    broker, controller = free_address(), free_address()
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "listeners": f"PLAINTEXT://{broker},CONTROLLER://{controller}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "log.dirs": Path("kafka").absolute(),
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
    }
    Path("kafka.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    cluster = f"--cluster-id={uuid.uuid4().hex[:21]}A"
    tool("kafka.tools.StorageTool", "format", cluster, "--config", "kafka.properties")
    servers.add("kafka", java("kafka.Kafka", "kafka.properties"), ready=lambda: listens(broker))
    return broker


def create_topic(broker):
    """As the head of kafka-producer.yaml says."""
    tool(
        "org.apache.kafka.tools.TopicCommand",
        *("--bootstrap-server", broker, "--create", "--topic", "playhead-spans"),
        *("--partitions", "12", "--config", "max.message.bytes=70000000"),
    )


def partitions_by_consumer(broker):
    """How many partitions each member of the group has."""
    command = java(
        "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
        *("--bootstrap-server", broker, "--describe", "--group", "playhead", "--members"),
    )
    table = subprocess.run(command, capture_output=True, text=True, timeout=600).stdout
    return [int(row.split()[-1]) for row in table.splitlines() if row.startswith("playhead ")]
