"""The run digest, computed from a span file as `docs/reference/format.md` says."""

import json
from hashlib import sha256
from pathlib import Path

import playhead
from tests.support.programs import cli


def hashed(value):
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).digest()


def tree_hash(span_id, spans):
    stated = spans[span_id]
    outcome = (
        {"output": json.loads(stated["playhead.output"])} if "playhead.output" in stated else {}
    )
    for event in stated["events"]:
        said = {each["key"]: each["value"]["stringValue"] for each in event["attributes"]}
        named = outcome.setdefault(event["name"].removeprefix("playhead.") + "s", {})
        group = named.setdefault(said["playhead.remark.name"], [])
        group.append(json.loads(said["playhead.remark.value"]))
        if event["name"] == "playhead.note":
            group.sort(key=json.dumps)
    own = hashed([stated["playhead.node.kind"], stated["playhead.node.name"]])
    own += hashed(json.loads(stated["playhead.input"])) + hashed(outcome)
    children = [id for id, each in spans.items() if each.get("playhead.node.parent") == span_id]
    return sha256(
        sha256(own).digest() + b"".join(sorted(tree_hash(id, spans) for id in children))
    ).digest()


def test_the_digest_is_as_specified(log):
    look = playhead.tool(lambda key: {"z": key, "a": [1.5, None, "é"]}, name="look")

    @playhead.agent
    def agent(keys):
        for key in keys:
            playhead.note("next", key)
            playhead.check("found", look(key)["z"] == "y")

    agent(["y", "x"])
    cli("export", "last", "--format", "otlp-json", "-o", "run.json")
    spans = {
        span["spanId"]: {
            each["key"]: each["value"].get("stringValue") for each in span["attributes"]
        }
        | {"events": span.get("events", [])}
        for line in Path("run.json").read_text().splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    }
    recording = playhead.load("last")
    assert recording.digest == f"v2:{tree_hash(recording.root.id, spans).hex()}"
