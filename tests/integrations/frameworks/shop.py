"""What the tests of several frameworks ask of the same small shop, and how they look at a run."""

import pydantic

import playhead
from tests.integrations.frameworks.stand_in import script
from tests.support.replays import replayed

FIND, REFUND = ("find_order", {"order_id": 7}), ("refund", {"order_id": 7, "amount": 40})


class Order(pydantic.BaseModel):
    id: int
    total: int


class Declined(Exception):
    def __init__(self, code):
        super().__init__(f"declined with {code}")
        self.code = code


def tree():
    recording = playhead.load("last")
    depths = {None: -1}
    for node in recording.nodes:
        depths[node.id] = depths[node.parent_id] + 1
    return [
        " " * depths[node.id] + (node.kind if node.kind == "llm" else f"{node.kind}:{node.name}")
        for node in recording.nodes
    ]


def select(selector):
    return playhead.load("last").select(selector)


def replay_alone(server, effects, program):
    """Record, then require an equal result from a replay with no server, in which no tool runs."""
    recorded = program()
    server.stop()
    before = list(effects)
    assert replayed(program) == recorded
    assert effects == before
    return recorded


def replay_scripted(server, effects, program, *turns):
    """The same with a script, and a server that stays up. Gives the result and the recording."""
    server.respond = script(*turns)
    first = program()
    requests = len(server.requests)
    effects.clear()
    assert replayed(program) == first
    assert (effects, len(server.requests)) == ([], requests)
    return first, playhead.load("last")
