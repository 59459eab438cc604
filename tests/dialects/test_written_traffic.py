"""Real exchanges, read, written again, and handed to the providers' own clients.

Every fifth answer is taken, and all with `EXHAUSTIVE=1`.
"""

import os

import pytest

from playhead.dialects import by_name, read_reply, write_error, write_reply
from tests.dialects import clients, traffic

pytestmark = traffic.needed

ANSWERS = [exchange for exchange in traffic.EXCHANGES if exchange["status"] == 200]
TAKEN = set(map(id, ANSWERS[:: 1 if os.environ.get("EXHAUSTIVE") else 5]))


def read(exchange):
    dialect = by_name(exchange["dialect"])
    return read_reply(dialect, exchange["status"], exchange["content_type"], exchange["body"])


def rewritten(exchange, streamed):
    dialect = by_name(exchange["dialect"])
    written = write_reply(
        dialect, read(exchange), exchange["request"], streamed=streamed, vectors=[[0.5]]
    )
    return {**exchange, "content_type": written.content_type, "body": b"".join(written.chunks)}


def is_taken(exchange):
    return id(exchange) in TAKEN


@traffic.each(is_taken)
@pytest.mark.parametrize("streamed", [False, True])
def test_a_written_reply_reads_as_the_real_one(exchange, streamed):
    real, again = read(exchange), read(rewritten(exchange, streamed))

    def essence(reply):
        return [
            (part["type"], part.get("content"), part.get("name"), part.get("arguments") or {})
            for message in reply.messages
            for part in message["parts"]
            if part["type"] == "tool_call" and not part.get("server")
        ], [
            "".join(part["content"] for part in message["parts"] if part["type"] == kind)
            for message in reply.messages
            for kind in ("text", "reasoning")
        ]

    assert essence(again) == essence(real)
    assert real.attributes.items() <= again.attributes.items()
    assert again.complete


@traffic.each(is_taken)
def test_the_providers_client_sees_in_a_written_reply_what_it_saw_in_the_real_one(exchange):
    reader = clients.READERS[exchange["dialect"]]
    real, again = reader(exchange), reader(rewritten(exchange, read(exchange).streamed))

    # A call gets an id, and a message an ending, where the server gave none.
    assert [call[1:] for call in again.calls] == [(name, a or {}) for _, name, a in real.calls]
    assert {call[0] for call in real.calls} - {None} <= {call[0] for call in again.calls}
    stated = {k: v for k, v in vars(real).items() if v not in (None, ()) and k != "calls"}
    assert stated == {key: vars(again)[key] for key in stated}


def is_named_error(exchange):
    return exchange["status"] != 200 and not read(exchange).attributes["error.type"].isdigit()


@traffic.each(is_named_error)
def test_a_written_error_has_the_real_ones_name(exchange):
    name = read(exchange).attributes["error.type"]

    error = write_error(by_name(exchange["dialect"]), exchange["status"], "No.", code=name)

    again = {**exchange, "content_type": "application/json", "body": error.body}
    assert read(again).attributes["error.type"] == name
    assert clients.error_name(again) == clients.error_name(exchange)
