"""Finds failed model requests, so that they are not counted as variation in a model's answers."""

from collections.abc import Iterator
from dataclasses import replace

import playhead_semconv as semconv
from playhead.envelope.digest import fingerprint
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording

# Statuses that reject a request's content, as when a longer conversation outgrows the context.
_REFUSED_CONTENT = (400, 413, 422)


def without_retries(run: Recording) -> Recording:
    """Return a run without the failed model calls that later succeeded. Selectors are kept."""
    succeeded: set[bytes] = set()
    dropped: set[str] = set()
    for node in reversed(list(_model_nodes(run))):
        request = fingerprint([node.kind, node.input_data]).hash
        if not _failed(node):
            succeeded.add(request)
        elif request in succeeded and node is not run.root:
            dropped.update(each.id for each in run.subtree(node))
    return replace(run, nodes=tuple(node for node in run.nodes if node.id not in dropped))


def model_error(run: Recording, recorded: Recording) -> str:
    """Return why a live model gave no answer, or "". Pass both runs through `without_retries`."""
    was_refused = {_status(node) for node in _model_nodes(recorded)}
    has_answered = False
    for node in _model_nodes(run):
        if node.source != "live" or any(x.kind == "http" for x in run.children(node)):
            continue
        status = _status(node)
        if not _failed(node):
            has_answered = True
        elif not (status in _REFUSED_CONTENT and (has_answered or status in was_refused)):
            stated = node.attributes
            at = f" at {host}" if (host := stated.get(semconv.SERVER_ADDRESS)) else ""
            kind = stated.get(semconv.ERROR_TYPE)
            named = f" ({kind})" if kind and kind != str(status) else ""
            how = node.error_text[:300] or f"status {status}{named}"
            advice = ". Check the API key." if status in (401, 403) else ""
            return f"The model{at} gave no answer to {node.title}: {how}{advice}"
    return ""


def _model_nodes(run: Recording) -> Iterator[Node]:
    models = {node.id for node in run.nodes if node.kind == "llm"}
    return (x for x in run.nodes if x.id in models or (x.kind == "http" and x.parent_id in models))


def _failed(node: Node) -> bool:
    """Return whether a call failed. Being cancelled, or stopped by the replay, is not a failure."""
    if node.state == "cancelled" or node.error_text.partition(":")[0].endswith("Unwind"):
        return False
    return node.failed or semconv.ERROR_TYPE in node.attributes


def _status(node: Node) -> int | None:
    return node.attributes.get(semconv.HTTP_RESPONSE_STATUS_CODE)
