import sqlite3
from itertools import islice

import pytest

from playhead_exporter.log import Log, write_bundle
from playhead_exporter.log.storage import queries
from playhead_exporter.log.writer import Writer
from playhead_exporter.otlp import SpanData, encode_data
from tests.exporter.log.making import node, root, run_id

STATUSES = "ok", "error", "incomplete", "erased"


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(queries, "_FIRST_PAGE", 2)
    monkeypatch.setattr(queries, "_LARGEST_PAGE", 3)


def span(run, start_ns, number=1, **attributes):
    return encode_data(
        SpanData(f"{run:032x}", f"{number:016x}", start_ns=start_ns, end_ns=start_ns, **attributes)
    )


def test_a_run_that_ends_during_a_listing_is_listed(folder, small_pages):
    writer = Writer(folder)
    writer.append([node(run, 0, state="open") for run in range(1, 9)])
    found = Log.open(folder).newest(STATUSES, range(2**63))
    first = next(found)
    writer.append([root(run, 1, "error" if run % 2 else "ok") for run in range(1, 9)])
    assert [run.id for run in (first, *found)] == [run_id(run) for run in range(8, 0, -1)]


def test_a_run_whose_start_moves_back_during_a_listing_is_listed_once(folder, small_pages):
    writer = Writer(folder)
    writer.append(
        [*(span(run, 10 * run) for run in (1, 2, 3)), span(4, 40, 2, parent_span_id="01" * 8)]
    )
    found = Log.open(folder).newest(STATUSES, range(2**63))
    first = next(found)
    writer.append([span(4, 5)])
    assert [int(run.id, 16) for run in (first, *found)] == [4, 3, 2, 1]


def test_pages_lose_no_run_among_those_that_started_together(folder, small_pages):
    Writer(folder).append([span(run, run // 5, status_code=run % 3) for run in range(1, 20)])
    log = Log.open(folder)
    assert [int(run.id, 16) for run in log.runs(None)] == list(range(19, 0, -1))
    assert [int(run.id, 16) for run in log.newest(["error"], range(1, 3))] == [14, 11, 8, 5]
    assert list(log.newest(STATUSES * 2, range(9))) == log.runs(None)
    assert log.runs(0) == list(log.newest([], range(9))) == list(log.newest(["ok"], range(0))) == []


def test_sqlite_does_no_more_work_in_a_larger_log(folder, monkeypatch):
    connect, steps = sqlite3.connect, []

    def counting(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_progress_handler(lambda: steps.append(1), 1)
        return database

    def work():
        log, counts = Log.open(folder), []
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            for operation in (
                log.runs,
                lambda: list(islice(log.newest(("error", "incomplete"), range(2**63)), 50)),
                lambda: log.resolve("last"),
                lambda: log.read(log.resolve(f"{16:032x}")),
                lambda: write_bundle(log, f"{16:032x}", "run.playhead"),
                lambda: Writer(folder).append([span(10**6, 1)]),
            ):
                steps.clear()
                operation()
                counts.append(len(steps))
        return counts

    def grow(runs):
        Writer(folder).append([span(run, run, status_code=run % 2 * 2) for run in runs])

    grow(range(1, 143))
    small = work()
    grow(range(143, 1422))
    assert all(0 < after < 1.5 * before for before, after in zip(small, work(), strict=True))
