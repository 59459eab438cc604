"""How a run failed, in words that other runs which failed in that way share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import playhead_semconv as semconv
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import series
from playhead.envelope.truncate import shortened
from playhead_exporter.redact import PSEUDONYM

_LONGEST = 200
_WORD = re.compile(r"(?:(?<![\w*])[-+](?=\d))?\w+(?:[-.+@]\w+|[:,]\d\w*)*")
_PARTICULAR = re.compile(r"\d|@|^[a-f]{8,}$|[_-](?=[a-z]*[A-Z])(?=[A-Z]*[a-z])[A-Za-z]{16,}$")
_SEVERAL = re.compile(r"(['\"]?)\*\1(?:,? (['\"]?)\*\2)+")


class Signature(NamedTuple):
    what: str
    where: str
    """The calls, as a selector without a number, in which it came about."""


def signatures(recording: Recording) -> list[Signature]:
    """The run's error and each check that failed. A run with none of them did not fail."""
    return list(dict.fromkeys([*_error(recording), *_checks(recording)]))


def normalised(text: str) -> str:
    """With `*` for ids and numbers. They share one mark, since an id may be all digits."""
    text = PSEUDONYM.sub("*", " ".join(text[: 10 * _LONGEST].split()))
    text = _WORD.sub(lambda word: "*" if _PARTICULAR.search(word[0]) else word[0], text)
    text = _SEVERAL.sub(r"\1*\1", text)
    return shortened(text, _LONGEST)


def _checks(recording: Recording) -> Iterator[Signature]:
    for node in recording.nodes:
        for name, passed in node.checks:
            if not passed:
                yield Signature(f'The check "{normalised(name)}" failed', _place(node))


def _error(recording: Recording) -> Iterator[Signature]:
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
    yield Signature(what, _place(origin))


def _origin(recording: Recording) -> Node:
    """The innermost call from which the error came up, rather than one that was handled."""
    node = recording.root
    while children := recording.children(node):
        same = [x for x in children if x.failed and x.error_text == node.error_text != ""]
        # A client raises its own error for a request, once that has ended.
        last = max(children, key=lambda child: child.end_ns or 0)
        passed_up = last.failed and (last.shape == "exchange" or not node.error_text)
        if not (same or passed_up):
            break
        node = same[-1] if same else last
    return node


def _place(node: Node) -> str:
    return series(node.kind, node.name if node.name.isidentifier() else normalised(node.name))
