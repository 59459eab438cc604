"""Builds the logs that `large_log` measures, and keeps them for the next time.

A few hundred runs of a small agent are recorded. The log's own writer then appends copies of
them, each with its own ids, times and tags, several runs to a commit.
"""

import contextlib
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import chain, count, islice, zip_longest
from pathlib import Path

import playhead
import playhead_semconv as semconv
from playhead_exporter import otlp
from playhead_exporter.log import Log
from playhead_exporter.log.storage import store
from playhead_exporter.log.types import FORMAT_VERSION
from playhead_exporter.log.writer import Writer

SIZES = (100_000, 1_000_000)

# Raise it when the runs below change. A faster writer leaves the kept logs valid.
_RECIPE = 2
_KEY = sha256(repr((_RECIPE, FORMAT_VERSION, store.SCHEMA)).encode()).hexdigest()[:12]
FOLDER = Path(__file__).parents[1] / ".components" / "bench" / f"large-log-{_KEY}"

_RECORDED_RUNS = 200
_RUNS_AT_ONCE = 4
_ENTRIES_A_COMMIT = 5000
_ONE_LINKED_IN = 20
_ONE_CUT_IN = 101
_NO_CUSTOMER = "c-------"
_NO_USER, _NO_SESSION = "u-------", "s-------"
_RUNS_A_SESSION, _SESSIONS_A_USER = 5, 4
_NO_LINK = "f" * 32
_WORDS = (
    "order refund parcel address invoice flight seat booking card delay voucher the a my is was "
    "not please when can you change cancel check today tomorrow twice wrong missing paid sent"
)


def log_of(size: int) -> Path:
    return FOLDER / str(size)


def environment() -> dict[str, str]:
    """That of the user who owns the logs' key, with no other setting."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PLAYHEAD_", "OTEL_"))}
    return kept | {"XDG_CONFIG_HOME": str(FOLDER / "config")}


def build_missing() -> None:
    if not all(log_of(size).exists() for size in SIZES):
        print(f"      Building the logs in {FOLDER}, which takes some minutes once.", flush=True)
        command = [sys.executable, "-m", "benchmarks.large_log_building"]
        subprocess.run(command, env=environment(), cwd=FOLDER.parents[2], check=True)


def run_id(number: int) -> str:
    return sha256(b"run %d" % number).hexdigest()[:32]


def start_of(number: int) -> int:
    return (1_750_000_000 + 10 * number) * 10**9


def customer(number: int) -> str:
    return f"c{number:07}"


def session(number: int) -> str:
    return f"s{number // _RUNS_A_SESSION:07}"


def user(number: int) -> str:
    return f"u{number // (_RUNS_A_SESSION * _SESSIONS_A_USER):07}"


def _sentence(seed: object, words: int) -> str:
    return " ".join(random.Random(repr(seed)).choices(_WORDS.split(), k=words))


@playhead.llm
def chat(messages: list[dict[str, str]]) -> dict[str, str]:
    return {"role": "assistant", "content": _sentence(messages, 25)}


@playhead.tool
def look_up(query: str, fails: bool) -> dict[str, object]:
    if fails:
        raise TimeoutError("the order service did not answer")
    return {"order": len(query) * 7919, "state": "sent", "note": _sentence(query, 15)}


def support(number: int) -> None:
    """Eight to twelve nodes. One run in twenty fails at its last tool call."""
    messages = [
        {"role": "system", "content": _sentence("policy", 60)},
        {"role": "user", "content": _sentence(number, 20)},
    ]
    for left in reversed(range(3 + number % 3)):
        messages.append(chat(messages))
        found = look_up(messages[-1]["content"][:40], fails=not left and number % 20 == 7)
        messages.append({"role": "tool", "content": str(found)})
    chat(messages)


@dataclass(frozen=True)
class _Template:
    """A recorded run. Its copies have its digest, in which ids, times and tags have no part."""

    id: str
    spans: list[otlp.SpanData]
    bodies: list[bytes]
    linked_root: bytes

    def copy(self, number: int) -> list[bytes]:
        shift = start_of(number) - self.spans[-1].start_ns
        changes = [
            (self.id.encode(), run_id(number).encode()),
            (bytes.fromhex(self.spans[0].trace_id), bytes.fromhex(run_id(-number))),
            (_NO_CUSTOMER.encode(), customer(number).encode()),
            (_NO_USER.encode(), user(number).encode()),
            (_NO_SESSION.encode(), session(number).encode()),
            (_NO_LINK.encode(), run_id(number - 1).encode()),
        ]
        linked = number % _ONE_LINKED_IN == _ONE_LINKED_IN - 1
        bodies = [*self.bodies[:-1], self.linked_root] if linked else self.bodies
        copies = []
        for span, body in zip(self.spans, bodies, strict=True):
            times = {span.start_ns, span.end_ns}
            moves = [(struct.pack("<Q", ns), struct.pack("<Q", ns + shift)) for ns in times]
            for old, new in chain(changes, moves):
                body = body.replace(old, new)
            copies.append(body)
        return copies[:-2] if number % _ONE_CUT_IN == _ONE_CUT_IN - 1 else copies


def _record_templates(folder: Path) -> Iterator[_Template]:
    playhead.init(log=folder)
    for number in range(_RECORDED_RUNS):
        tags = {"customer": _NO_CUSTOMER, "region": ("eu", "us")[number % 2]}
        tags |= {"user": _NO_USER, "session": _NO_SESSION}
        with contextlib.suppress(TimeoutError), playhead.run("support", tags=tags) as run:
            support(number)
        playhead.flush()
        bodies = list(Log.open(folder).read(run.id).bodies)
        *_, root = spans = list(map(otlp.decode_span, bodies))
        linked = replace(root, attributes={**root.attributes, semconv.RUN_LINK: _NO_LINK})
        yield _Template(run.id, spans, bodies, otlp.encode_data(linked))


def _bodies(templates: list[_Template]) -> Iterator[bytes]:
    for first in count(0, _RUNS_AT_ONCE):
        numbers = range(first, first + _RUNS_AT_ONCE)
        runs = [templates[number % len(templates)].copy(number) for number in numbers]
        yield from filter(None, chain.from_iterable(zip_longest(*runs)))


def _build() -> None:
    """Each log is the start of the next, and gets its name only when it is whole."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        bodies = _bodies(list(_record_templates(Path(scratch))))
    writer, written = Writer(FOLDER / "growing"), 0
    for size in SIZES:
        while written < size:
            writer.append(batch := list(islice(bodies, min(_ENTRIES_A_COMMIT, size - written))))
            written += len(batch)
        shutil.copytree(writer.folder, FOLDER / "copy").rename(log_of(size))
    shutil.rmtree(writer.folder)


if __name__ == "__main__":
    _build()
