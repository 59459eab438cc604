"""Counts the tokens that a run used."""

from __future__ import annotations

import operator
from dataclasses import astuple, dataclass

import playhead_semconv as semconv
from playhead.analysis.conversation import model_calls
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording


@dataclass(frozen=True)
class Tokens:
    input: int = 0
    output: int = 0
    calls: int = 0
    unstated: int = 0
    """How many model calls succeeded without reporting their usage."""

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(*map(operator.add, astuple(self), astuple(other)))


def tokens_of(recording: Recording) -> Tokens:
    """Sum a run's token usage, from the innermost nodes that report it: parents may repeat it."""
    downwards = list(recording.subtree(recording.root))
    stated_below: set[str | None] = set()
    counted = {}
    for node in reversed(downwards):
        if node.id not in stated_below and (usage := _usage(node)):
            counted[node.id] = usage
        if node.id in stated_below or node.id in counted:
            stated_below.add(node.parent_id)
    covered = set(counted)
    for node in downwards:
        if node.parent_id in covered:
            covered.add(node.id)
    calls = model_calls(recording)
    return Tokens(
        sum(tokens_in for tokens_in, _ in counted.values()),
        sum(tokens_out for _, tokens_out in counted.values()),
        len(calls),
        sum(not (call.id in covered or call.id in stated_below or call.failed) for call in calls),
    )


def _usage(node: Node) -> tuple[int, int] | None:
    names = semconv.GEN_AI_USAGE_INPUT_TOKENS, semconv.GEN_AI_USAGE_OUTPUT_TOKENS
    stated = map(node.attributes.get, names)
    tokens_in, tokens_out = (count if type(count) is int and count > 0 else 0 for count in stated)
    return (tokens_in, tokens_out) if tokens_in or tokens_out else None
