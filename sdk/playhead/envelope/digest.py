"""The run digest: a hash of what a run did, without ids, timings or order.

`docs/reference/format.md` specifies it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from playhead.envelope import remarks
from playhead.envelope.node import UNFINISHED_UPLOAD, Node
from playhead.envelope.values import Json, canonical

# The rule that caught a credential depends on the environment, so its name is not hashed.
_MARKER = re.compile(rb"\[REDACTED:[\w.-]+\]")
_UPLOAD = UNFINISHED_UPLOAD.encode()


class Fingerprint(NamedTuple):
    hash: bytes
    size: int
    masked: bool
    """Whether part of the value is unknown: a credential, or an upload that was not finished."""


class NodeHash(NamedTuple):
    """A node's own hash, without its children's, and its position in the tree."""

    id: str
    parent_id: str | None
    hash: bytes


def fingerprint(data: Json) -> Fingerprint:
    """Return the hash and size of the data's canonical form. Equal hashes mean matching values."""
    text = canonical(data)
    if masked := b"[REDACTED:" in text:
        text = _MARKER.sub(b"[REDACTED]", text)
    return Fingerprint(sha256(text).digest(), len(text), masked or _UPLOAD in text)


def outcome(node: Node) -> dict[str, Json]:
    """Return the parts of a node's outcome that are compared in a replay and enter the digest."""
    if node.late:
        return {"late": True}
    parts: dict[str, Json] = {
        "output": node.output_data,
        "returned": node.stream.get("returned"),
        "sent": node.stream.get("sent"),
        "error": node.error_data and node.error_data.get("value"),
        "cancelled": node.state == "cancelled" or None,
    }
    if node.remarks:
        # Checks come first, so that a failed check is reported before the output that it caused.
        parts = {"checks": remarks.by_name(node.remarks, "check") or None, **parts}
        parts["notes"] = remarks.by_name(node.remarks, "note") or None
    return {key: value for key, value in parts.items() if value is not None}


def own_hash(kind: str, name: str, input_hash: bytes, outcome_hash: bytes) -> bytes:
    """Hash one node without its children."""
    return sha256(_label_hash(kind, name) + input_hash + outcome_hash).digest()


@lru_cache(maxsize=256)
def _label_hash(kind: str, name: str) -> bytes:
    return fingerprint([kind, name]).hash


def leaf(node: Node) -> NodeHash:
    hashes = fingerprint(node.input_data).hash, fingerprint(outcome(node)).hash
    return NodeHash(node.id, node.parent_id, own_hash(node.kind, node.name, *hashes))


def run_digest(leaves: Iterable[NodeHash], format: int) -> str:
    """Return the run digest: hash the tree from the bottom up, with siblings sorted by hash."""
    children: defaultdict[str | None, list[NodeHash]] = defaultdict(list)
    for item in leaves:
        children[item.parent_id].append(item)
    downwards = list(children[None])
    for item in downwards:
        downwards.extend(children.get(item.id, ()))
    hashes: dict[str, bytes] = {}
    for item in reversed(downwards):
        below = sorted(hashes[child.id] for child in children.get(item.id, ()))
        hashes[item.id] = sha256(item.hash + b"".join(below)).digest()
    (root,) = children[None]
    return f"v{format}:{hashes[root.id].hex()}"
