"""Spans and logs for the tests to work on."""

import sqlite3
from contextlib import closing
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import playhead_semconv as semconv
from playhead_exporter.log.writer import Writer
from playhead_exporter.otlp import SpanData, encode_data

SHARED = Path(__file__).resolve().parents[4] / "shared" / "data"


def run_id(number):
    return f"{number:02x}" * 16


def node(run, number, *, state="returned", payload="{}", extra=None):
    """The body of a node of run `run`. Node 0 is the root."""
    attributes = {
        semconv.RUN_ID: run_id(run),
        semconv.NODE_NAME: f"node{number}",
        semconv.NODE_STATE: state,
        semconv.INPUT: payload,
        **({semconv.NODE_PARENT: f"{1:016x}"} if number else {}),
        **(extra or {}),
    }
    start = run * 1000 + number
    return encode_data(
        SpanData(
            "ab" * 16, f"{number + 1:016x}", start_ns=start, end_ns=start + 5, attributes=attributes
        )
    )


def root(run, nodes, status="ok", extra=None):
    facts = {
        semconv.RUN_STATUS: status,
        semconv.RUN_DIGEST: f"v1:{run}",
        semconv.RUN_NODE_COUNT: nodes,
        semconv.RUN_TAGS: f'{{"task":{run}}}',
    }
    return node(run, 0, extra=facts | (extra or {}))


def whole_run(run, nodes=4, status="ok", extra=None):
    children = [node(run, number, payload="hello " * 9 * number) for number in range(1, nodes)]
    return [node(run, 0, state="open"), *children, root(run, nodes, status, extra)]


def child_of(parent):
    """What the root of a run says if a child process of run `parent` recorded it."""
    return {semconv.RUN_LINK: run_id(parent), semconv.RUN_STARTED_BY: f"{1:016x}/job#1"}


def interleaved_log(folder, signing_key=None):
    """Runs 1 to 4 with nine entries each: entry n belongs to run n % 4 + 1."""
    writer = Writer(folder, signing_key)
    for bodies in zip(*(whole_run(run, 8) for run in (1, 2, 3, 4)), strict=True):
        writer.append(bodies)
    return writer


def new_pem():
    return (
        Ed25519PrivateKey.generate()
        .private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        .decode()
    )


def sql(folder, statement, *values):
    with closing(sqlite3.connect(folder / "log.db", isolation_level=None)) as database:
        return database.execute(statement, values).fetchall()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def failed_steps(report):
    return {step.name for step in report.steps if not step.ok}
