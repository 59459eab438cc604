"""Describes a run's failures without ids and numbers, so that similar ones can be grouped."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import playhead_semconv as semconv
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import selector_prefix
from playhead.envelope.truncate import shortened
from playhead_exporter.redact import PSEUDONYM

_MAX_LENGTH = 200
_WORD = re.compile(r"(?:(?<![\w*])[-+](?=\d))?\w+(?:[-.+@]\w+|[:,]\d\w*)*")
_ID_OR_NUMBER = re.compile(r"\d|@|^[a-f]{8,}$|[_-](?=[a-z]*[A-Z])(?=[A-Z]*[a-z])[A-Za-z]{16,}$")
_SEVERAL = re.compile(r"(['\"]?)\*\1(?:,? (['\"]?)\*\2)+")


class FailureSignature(NamedTuple):
    """One kind of failure: its message without ids and numbers, and where it happened."""

    what: str
    where: str
    """A selector without a number, such as `tool:refund`."""


def signatures(recording: Recording) -> list[FailureSignature]:
    """Return the signatures of a run's error and failed checks. Empty if the run did not fail."""
    return list(dict.fromkeys([*_error(recording), *_checks(recording)]))


def normalised(text: str) -> str:
    """Replace each id and number in a message with `*`, and shorten it to one line."""
    text = PSEUDONYM.sub("*", " ".join(text[: 10 * _MAX_LENGTH].split()))
    text = _WORD.sub(lambda word: "*" if _ID_OR_NUMBER.search(word[0]) else word[0], text)
    text = _SEVERAL.sub(r"\1*\1", text)
    return shortened(text, _MAX_LENGTH)


def _checks(recording: Recording) -> Iterator[FailureSignature]:
    for node in recording.nodes:
        for name, passed in node.checks:
            if not passed:
                yield FailureSignature(f'The check "{normalised(name)}" failed', _location(node))


def _error(recording: Recording) -> Iterator[FailureSignature]:
    root = recording.root
    if "error" not in (recording.status, root.attributes.get(semconv.RUN_STATUS)):
        return
    origin = _origin(recording)
    failing = root if root.error_data else origin
    if failing.error_data:
        kind, message = failing.error_data.get("type"), failing.error_data.get("message")
        what = f"{kind}: {normalised(str(message))}" if message else str(kind)
    elif root.attributes.get(semconv.RUN_ROOT) == "command":
        what, origin = f"Exit status {root.output_data}", root
    elif status := origin.attributes.get(semconv.HTTP_RESPONSE_STATUS_CODE):
        what = f"HTTP status {status}"
    else:
        what = "Cancelled" if origin.state == "cancelled" else "An error that was not described"
    yield FailureSignature(what, _location(origin))


def _origin(recording: Recording) -> Node:
    """Return the innermost call that the run's error came from, ignoring handled errors."""
    node = recording.root
    while children := recording.children(node):
        same = [x for x in children if x.failed and _is_passed_on(x, node)]
        # A client raises its own error for a request, once that has ended.
        last = max(children, key=lambda child: child.end_ns or 0)
        passed_up = last.failed and (last.shape == "exchange" or not node.error_text)
        if not (same or passed_up):
            break
        node = same[-1] if same else last
    return node


def _is_passed_on(child: Node, parent: Node) -> bool:
    if child.error_text == parent.error_text != "":
        return True
    # An ORM raises an error of its own, with the driver's message in it.
    message = child.error_text.partition(": ")[2]
    return child.kind == "db" and message != "" and message in parent.error_text


def _location(node: Node) -> str:
    if node.kind == "db":
        return f"db:{node.name}"
    name = node.name if node.name.isidentifier() else normalised(node.name)
    return selector_prefix(node.kind, name)
