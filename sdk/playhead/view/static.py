"""One HTML file, with the answer to all that its page can ask about the runs named."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from playhead.view import page
from playhead.view.catalog import Opened
from playhead.view.comparison import comparison
from playhead.view.envelopes import envelope
from playhead.view.outline import listed
from playhead.view.pool import Pool


def html_file(runs: Sequence[Opened]) -> bytes:
    pool = Pool()
    answers = {question: pool.add(answer) for question, answer in _answers(runs)}
    start = page.opening_route([run.key for run in runs])
    return page.document({"start": start, "answers": answers, "pool": pool.entries}, served=False)


def _answers(runs: Sequence[Opened]) -> Iterator[tuple[str, Any]]:
    distinct = {run.key: run for run in runs}.values()
    yield "runs", {"runs": [listed(run.key, run.summary) for run in distinct], "where": []}
    for run in distinct:
        # The words of a failed check have the maker's paths in them.
        tampered = run.summary.status == "tampered"
        yield f"run/{run.key}", (replace(run, problem="") if tampered else run).as_json()
        if recording := run.recording:
            for node in recording.nodes:
                yield f"node/{run.key}/{node.id}", envelope(node, recording.foreign)
    for a, b in (runs, runs[::-1]) if len(runs) == 2 else ():
        if a.recording and b.recording:
            yield f"diff/{a.key}/{b.key}", comparison(a.recording, b.recording)
