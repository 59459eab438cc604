"""Chooses which scenarios to run on a recording. A scenario is one fault injected at one node."""

import json
from collections.abc import Collection, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import playhead_semconv as semconv
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording
from playhead.replayer import faults
from playhead.replayer.options import Options
from playhead_exporter.errors import PlayheadError


class ScenarioKey(NamedTuple):
    node: str
    fault: str

    @property
    def name(self) -> str:
        return f"{self.fault}@{self.node}"


def all_scenarios(
    recording: Recording, options: Options, unused: Collection[str]
) -> list[ScenarioKey]:
    """Return every fault that applies to each stubbed node, except the nodes in `unused`."""
    return [
        ScenarioKey(node.selector, kind)
        for node in _stubbed(recording, options, unused)
        for kind in faults.applicable(node)
    ]


def sample(scenarios: Sequence[ScenarioKey], name: str, seed: int, limit: int) -> set[ScenarioKey]:
    """Choose up to `limit` scenarios (0 for all) by a hash of each, so the choice is stable."""

    def rank(scenario: ScenarioKey) -> bytes:
        return sha256(ascii((seed, name, *scenario)).encode()).digest()

    return set(sorted(scenarios, key=rank)[: limit or None])


def _stubbed(recording: Recording, options: Options, unused: Collection[str]) -> Iterator[Node]:
    live = {node.id for selector in options.live for node in recording.select(selector)}
    given = {node.id for selector in options.override for node in recording.select(selector)}
    running: set[str | None] = {None}
    for node in recording.nodes:
        if node.parent_id not in running or node.selector in unused or node.id in given:
            continue
        # The request of a live `@llm` function is live with it.
        is_model_request = node.kind == "http" and semconv.DIALECT in node.attributes
        is_live_request = is_model_request and node.parent_id in live
        if node.kind in EXECUTING_KINDS or node.id in live or is_live_request:
            running.add(node.id)
        else:
            yield node


def baseline_survivors(path: Path) -> dict[str, set[ScenarioKey]]:
    """Return the scenarios that survived in an earlier gate's JSON report, by recording name."""
    try:
        return {
            row["name"]: {
                ScenarioKey(each["node"], each["fault"])
                for each in row["scenarios"]
                if each["outcome"] == "survived"
            }
            for row in json.loads(path.read_bytes())["recordings"]
        }
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    except (ValueError, LookupError, TypeError, RecursionError):
        problem = "is not a report of the gate"
    raise PlayheadError(
        f"The baseline {path} {problem}. To make one, run the gate with --json-file {path} and "
        "--no-baseline."
    )
