"""The `empty` fault, which serves a result of the recorded type with nothing in it."""

from __future__ import annotations

import re

from playhead.dialects.fields import as_list
from playhead.envelope.node import GENERATOR_SHAPES, Node
from playhead.envelope.statements import verb_in
from playhead.envelope.values import Json
from playhead.envelope.values.form import TYPE
from playhead.replayer.faults.injection import serve_body, serve_result
from playhead.replayer.faults.kind import FaultKind, FaultTarget
from playhead.replayer.matching.call_matcher import Substitute

_EFFECTS = "playhead.effects"
_COLLECTIONS = frozenset(
    {"list", "tuple", "set", "frozenset", "deque", "dict", "ordereddict", "defaultdict", "counter"}
)
_READS = re.compile("GET|POP|RANGE|MEMBER|EXISTS|KEYS|VALS|LEN$|CARD$|SCORE$")
# Keys that give a record's type or identity. They keep their values, or the result is invalid.
_LABEL = re.compile(r"(^|_)(type|kind|role|status|name|id)$|(Type|Id)$|^playhead[./]")


def _emptied(data: Json, *, keeps_keys: bool = False) -> Json:
    """Return encoded data emptied. With `keeps_keys`, dicts keep their keys, with empty values."""
    if type(data) is not dict:
        return type(data)()
    if (tag := data.get(TYPE)) is None:
        if _EFFECTS in data:
            return data | {"result": _emptied(data["result"], keeps_keys=keeps_keys)}
        is_a_frameworks = any(key.startswith("playhead/") for key in data)
        return _members(data) if keeps_keys or is_a_frameworks else {}
    if tag == "tuple" and len({_type_of(item) for item in data["items"]}) > 1:
        return data | {"items": list(map(_member, data["items"]))}  # The caller unpacks it.
    if tag in _COLLECTIONS:
        return data | ({"fields": {}} if "fields" in data else {"items": []})
    if tag in ("bytes", "bytearray"):
        return {key: value for key, value in data.items() if key != "base64"} | {"text": ""}
    if tag == "incidental":
        return ""
    return data | {"fields": _members(data["fields"])} if "fields" in data else data


def _type_of(data: Json) -> object:
    return data.get(TYPE) if type(data) is dict else type(data)


def _members(record: dict[str, Json]) -> dict[str, Json]:
    return {key: item if _LABEL.search(key) else _member(item) for key, item in record.items()}


def _member(data: Json) -> Json:
    """Empty one field of a record. Numbers and booleans have no empty value, so they stay."""
    return _emptied(data, keeps_keys=True) if type(data) in (str, list, dict) else data


def _result(node: Node) -> Json:
    if node.shape in GENERATOR_SHAPES:
        return []
    if node.shape == "process":
        return node.output_data | {"stdout": ""}
    if node.kind == "db":
        return _no_match(node, node.output_data)
    # A search that finds nothing still has its columns: `{"documents": [], "scores": []}`.
    return _emptied(node.output_data, keeps_keys=node.kind == "retrieval")


def _no_match(node: Node, data: dict[str, Json]) -> Json:
    """Return a query's answer as it is when no row or key matches."""
    if "reply" in data:
        reply, given = data["reply"], as_list(node.input_data.get("parameters"))
        if node.name in ("MULTI", "PIPELINE") and len(as_list(reply)) == len(given) > 0:
            commands = [str(each[0]).upper() for each in given]
            return data | {"reply": list(map(_no_key, commands, reply))}
        return data | {"reply": _no_key(node.name, reply)}
    if verb_in(node.name) == "INSERT" or not (data.get("rows") or (data.get("count") or 0) > 0):
        return data
    whole = {key: part for key, part in data.items() if key != "more"}
    return whole | {"rows": [], "count": min(data.get("count") or 0, 0)}


def _no_key(command: str, reply: Json) -> Json:
    """Return the reply to a Redis command that reads a key which does not exist."""
    if not _READS.search(command):
        return reply
    if command.endswith("MGET"):
        return [None] * len(as_list(reply))
    if type(reply) in (list, int) or (command == "HGETALL" and type(reply) is dict):
        return type(reply)()
    return None


def _body(node: Node) -> bytes:
    parsed = node.output["body"]
    return b"{}" if type(parsed) is dict else b"[]" if type(parsed) is list else b""


def _has_content(target: FaultTarget) -> bool:
    node = target.node
    if target.is_model:
        return False
    if target.is_exchange:
        is_redirect = node.output_data["status"] >= 300
        return not is_redirect and _body(node) != node.body.strip()
    return bool(node.output_data) and _result(node) != node.output_data


def _empty(target: FaultTarget) -> Substitute:
    node = target.node
    if target.is_exchange:
        return serve_body(node, [_body(node)])
    return serve_result(node, _result(node))


_NEEDS = "a tool, a retrieval, a program, a query or an HTTP request whose result can be emptied"
EMPTY = FaultKind("empty", _NEEDS, _has_content, _empty)
