"""Builds the viewer as one HTML file, which embeds every response that its page can request."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from playhead.view import page
from playhead.view.catalog import OpenedRun
from playhead.view.envelopes import envelope
from playhead.view.outline import comparison, list_entry
from playhead.view.pool import Pool


def html_file(runs: Sequence[OpenedRun]) -> bytes:
    pool = Pool()
    answers = {question: pool.add(answer) for question, answer in _answers(runs)}
    start = page.opening_route([run.key for run in runs])
    return page.document({"start": start, "answers": answers, "pool": pool.entries}, served=False)


def _answers(runs: Sequence[OpenedRun]) -> Iterator[tuple[str, Any]]:
    distinct = {run.key: run for run in runs}.values()
    yield "runs", {"runs": [list_entry(run.key, run.summary) for run in distinct], "where": []}
    for run in distinct:
        # The message of a failed verification has this machine's paths in it.
        tampered = run.summary.status == "tampered"
        yield f"run/{run.key}", (replace(run, problem="") if tampered else run).as_json()
        if recording := run.recording:
            for node in recording.nodes:
                yield f"node/{run.key}/{node.id}", envelope(node, recording.foreign)
    for a, b in (runs, runs[::-1]) if len(runs) == 2 else ():
        if a.recording and b.recording:
            yield f"diff/{a.key}/{b.key}", comparison(a.recording, b.recording)
