"""`load()`: finds a recording in a log, a bundle or a span file."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from pathlib import Path

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead.replay.reader import read_run
from playhead.runtime import recording as process
from playhead.runtime.settings import current_folder
from playhead_exporter import log as signed_log
from playhead_exporter import otlp
from playhead_exporter.errors import PlayheadError

Ref = str | os.PathLike[str] | Recording

_RUN_ID = re.compile(r"[0-9a-fA-F]{1,32}")


class NoRecording(PlayheadError, LookupError):
    """A reference leads to no recording."""


def load(ref: Ref, *, log: str | os.PathLike[str] | None = None) -> Recording:
    """Read a recording. This imports nothing and runs nothing.

    `ref` is a run id or its prefix, `"last"`, the path of a bundle or a span file, or a
    `Recording`. A run is looked for in `log`, which may be a span file too; the default is the
    log of the settings.
    """
    if isinstance(ref, Recording):
        return ref
    if not isinstance(ref, str | os.PathLike):
        raise NoRecording(
            f'{ref!r} names no recording. Give a run id, "last", or the path of a bundle or a '
            "span file. A run has an id only after playhead.init()."
        )
    if not names_a_run(ref):
        return _from_file(Path(ref), None)
    assert isinstance(ref, str)
    where = log_path(log)
    if where.is_file():
        return _from_file(where, ref)
    process.flush()
    with signed_log.Log.open(where) as opened:
        return from_signed(opened.read(opened.resolve(ref.lower())))


def list_runs(
    log: str | os.PathLike[str] | None, limit: int, failed: bool
) -> list[signed_log.RunSummary]:
    """The newest runs of a log, a bundle or a span file."""
    where = log_path(log)
    if not where.is_file():
        with signed_log.Log.open(where) as opened:
            return opened.runs(limit, failed)
    found = [run for run in runs_in_file(where) if not failed or run.status != "ok"]
    return [
        signed_log.RunSummary(
            run.id,
            run.name,
            run.status,
            run.digest,
            run.root.start_ns,
            run.root.end_ns,
            len(run.nodes),
            run.tags,
        )
        for run in found[:limit]
    ]


def names_a_run(ref: str | os.PathLike[str]) -> bool:
    """Whether a reference is to a run in a log, rather than to a file."""
    if not isinstance(ref, str):
        return False
    return ref == "last" or (bool(_RUN_ID.fullmatch(ref)) and not os.path.isfile(ref))


def log_path(log: str | os.PathLike[str] | None) -> Path:
    return Path(log) if log is not None else process.current_settings().log


def from_signed(run: signed_log.SignedRun) -> Recording:
    own = process.current_settings().signing_key
    trusted = run.origin == "recorded" and signed_log.is_trusted(run.signer, current_folder(), own)
    spans = map(otlp.decode_span, run.bodies)
    return read_run(run.id, spans, gaps=run.gaps, signer=run.signer, trusted=trusted)


def runs_in_file(path: Path) -> list[Recording]:
    """Every run in a bundle or a span file, newest first."""
    if signed_log.is_bundle(path):
        own = process.current_settings().signing_key
        return [from_signed(signed_log.read_bundle(path, signing_key=own))]
    by_run: defaultdict[str, list[otlp.SpanData]] = defaultdict(list)
    for span in otlp.read_spans(path):
        if semconv.NODE_KIND in span.attributes:
            by_run[otlp.run_id_of(span)].append(span)
    if not by_run:
        raise NoRecording(
            f"{path} holds no spans that Playhead recorded. Make such a file with "
            "`playhead export RUN --format otlp-json -o FILE`."
        )
    runs = [read_run(run_id, spans) for run_id, spans in by_run.items()]
    return sorted(runs, key=lambda run: run.root.start_ns, reverse=True)


def _from_file(path: Path, run: str | None) -> Recording:
    if path.is_dir():
        raise NoRecording(
            f'{path} is a folder. To read a log, name a run: load("last", log="{path}"), or '
            f"`last --log {path}`."
        )
    if not path.exists():
        raise NoRecording(
            f'{path} does not exist, and is neither a run id nor "last". To make that recording, '
            f"run `playhead record -- python app.py`, then `playhead export last -o {path}`. "
            "`playhead runs` lists the runs in the log."
        )
    runs = runs_in_file(path)
    if run == "last":
        return next(
            (each for each in runs if semconv.RUN_LINK not in each.root.attributes), runs[0]
        )
    found = [each for each in runs if each.id.startswith((run or "").lower())]
    if len(found) == 1:
        return found[0]
    problem = f"{len(found)} runs" if run is None else f"{len(found)} runs whose id begins {run}"
    raise NoRecording(
        f"{path} holds {problem}. List them with `playhead runs --log {path}`, and name one: "
        f'`RUN --log {path}`, or load(RUN, log="{path}").'
    )
