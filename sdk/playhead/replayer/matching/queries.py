"""What matching knows of database queries, so that a changed program can go on past them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import playhead_semconv as semconv
from playhead.envelope.node import Node
from playhead.envelope.statements import (
    TRANSACTION_VERBS,
    WRITE_VERBS,
    changes_a_setting,
    statement_of,
    verb_in,
)
from playhead.envelope.values import Json
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.matching.call_matcher import Choice, Substitute

_STARTING: tuple[tuple[re.Pattern[str], Json], ...] = (
    (re.compile(r"(?:\s*+CREATE\s[\w\s]*?\bIF\s+NOT\s+EXISTS\s[^;]*+;?)+\s*", re.I), None),
    (re.compile(r"\s*SELECT 1;?\s*", re.I), {"rows": [{"?column?": 1}]}),
    (re.compile("PING"), {"reply": "PONG"}),
)


def same_statement(nodes: Iterable[Node], call: CapturedCall) -> Node | None:
    """Return the first of the nodes whose statement is the query's, whatever its parameters."""
    return next((x for x in nodes if statement_of(x) == call.data.get("statement")), None)


def is_same_write(recorded: Node, call: CapturedCall) -> bool:
    """Whether a call is the recorded write, but for the values that it stores."""
    is_write = call.kind == "db" and verb_in(call.name) in WRITE_VERBS
    return is_write and same_statement([recorded], call) is not None


def controls_transaction(call: CapturedCall) -> bool:
    return call.kind == "db" and verb_in(call.name) in TRANSACTION_VERBS


def needs_no_answer(call: CapturedCall) -> bool:
    """Whether a statement only controls a transaction, or changes a setting of its connection."""
    is_sql = call.kind == "db" and call.attributes.get(semconv.DB_SYSTEM_NAME) != "redis"
    return controls_transaction(call) or (is_sql and changes_a_setting(call.data["statement"]))


def as_part_of_starting(call: CapturedCall) -> Choice | None:
    """Answer an unrecorded ping, or a statement that makes sure of a table. None for any other."""
    for pattern, output in _STARTING:
        if pattern.fullmatch(call.data["statement"]) and not call.data["parameters"]:
            return succeeding(call, output)
    return None


def succeeding(call: CapturedCall, output: Json = None) -> Choice:
    """Answer an unrecorded statement whose answer holds no data, such as a ROLLBACK."""
    node = Node(
        id="",
        parent_id=None,
        kind=call.kind,
        name=call.name,
        state="returned",
        input_data=call.data,
        output_data=output or {"rows": []},
    )
    return Choice(None, "stale", call, Substitute(node))


def transaction_before(query: Node, siblings: Sequence[Node]) -> Iterator[Node]:
    """Yield the queries of the same task or thread between the last COMMIT and `query`."""
    made = [x for x in siblings if x.kind == "db"]
    own = [x for x in made if x.lane == query.lane]
    if len(own) == 1:  # A task may send each query to a thread, as aiosqlite does.
        own = [x for x in made if x.lane.rpartition("/")[0] == query.lane.rpartition("/")[0]]
    before = list(takewhile(lambda node: node.id != query.id, own))
    return takewhile(lambda node: node.name != "COMMIT", reversed(before))
