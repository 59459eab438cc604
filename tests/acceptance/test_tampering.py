"""Every change to a log or a bundle is caught by `verify`, or changes nothing that is read.

CI changes one row for each kind of change. `make test-durability` changes every row and byte.
"""

import json
import os
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import playhead_semconv as semconv
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Gap, Log, read_bundle, verify
from playhead_exporter.log.writer import Writer
from tests.exporter.log.forging import repack, unpacked
from tests.exporter.log.making import node, root, run_id
from tests.support.commands import command

EXHAUSTIVE = bool(os.environ.get("EXHAUSTIVE"))
pytestmark = pytest.mark.timeout(1800)

LOG = Path(".playhead")
WHOLE, FAILED, WITH_GAP, INCOMPLETE, ERASED, LATER = RUNS = range(1, 7)


def bodies_of(run, word="hello"):
    agent, tool = {semconv.NODE_KIND: "agent"}, {semconv.NODE_KIND: "tool"}
    yield node(run, 0, state="open", extra=agent)
    for number in 1, 2, 3:
        payload = json.dumps({"text": word * 9 * number})
        yield node(run, 10 * run + number, payload=payload, extra=tool)
    yield root(run, 4, "error" if run == FAILED else "ok", agent)


def succeed(*arguments):
    status, output = command(*arguments)
    assert status == 0, output
    return output


@pytest.fixture
def history():
    """A log with a run of each sort, an erasure and a rotation."""
    writer = Writer(LOG)
    for turn, bodies in enumerate(zip(*map(bodies_of, RUNS[:-1]), strict=True)):
        kept = [body for run, body in enumerate(bodies, 1) if (run, turn) != (INCOMPLETE, 4)]
        writer.append(kept, [Gap(run_id(WITH_GAP), "lost")] if turn == 2 else [])
    succeed("erase", run_id(ERASED), "--yes")
    succeed("keys", "rotate")
    Writer(LOG).append(list(bodies_of(LATER)))
    report = verify(LOG)
    assert (report.intact, report.trusted, report.entries) == (True, True, 32)


def outcome(*arguments):
    """What a command prints and writes. An exception other than this one would be a traceback."""
    (written := Path("written")).unlink(missing_ok=True)
    try:
        return *command(*arguments), written.exists() and written.read_bytes()
    except PlayheadError as error:
        return str(error)


def readings_of(ref):
    yield outcome("show", ref, "--json")
    yield outcome("export", ref, "--format", "otlp-proto", "-o", "written")


def readings_of_log(runs=RUNS):
    yield outcome("runs", "--json")
    yield outcome("runs", "--failed", "--json")
    yield outcome("checkpoint")
    yield outcome("keys", "--json")
    yield outcome("show", "last")
    for ref in map(run_id, runs):
        yield from readings_of(ref)
        yield outcome("export", ref, "-o", "written")


def holds(path, **options):
    try:
        report = verify(path, **options)
    except PlayheadError:
        return False
    return report.intact and report.trusted


def other_values(value):
    yield from (None, 0, -1, 2**63 - 1, 1.5, "", "x", b"", b"\xff")
    if isinstance(value, int):
        yield from (value - 1, value + 1, value + 16)
    elif value:
        data = value.encode() if isinstance(value, str) else value
        changed = [data[:-1], data + data[-1:], data.swapcase()]
        for at in 0, len(data) // 2, len(data) - 1:
            changed.append(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        if isinstance(value, str):
            yield from (data, *(each.decode(errors="replace") for each in changed))
        else:
            yield from (data.decode("latin-1"), *changed)


def changes_to(rows, width, draw):
    """Each is a description, and the rows to put in the table's place."""

    def some(choices, share):
        """All of them, or a sample that is never empty."""
        choices = list(choices)
        return choices if EXHAUSTIVE else draw.sample(choices, -(-len(choices) // share))

    def with_cells(*cells):
        changed = [list(row) for row in rows]
        for place, column, value in cells:
            changed[place][column] = value
        return changed

    places = range(len(rows))
    yield "delete all", []
    for place in some(places, 6):
        yield f"delete row {place}", [*rows[:place], *rows[place + 1 :]]
        yield f"insert row {place} again", [*rows, rows[place]]
        for key in some([-1, len(rows), len(rows) + 1], 3):
            for rest in rows[place][1:], (bytes(16), *rows[place][2:]):
                yield f"insert row {place} as {key}", [*rows, (key, *rest)]
    for column in range(width):
        cells = [(place, value) for place in places for value in other_values(rows[place][column])]
        for place, value in some(cells, max(len(cells) // 6, 1)):
            yield f"change {place}, {column} to {value!r}", with_cells((place, column, value))
        # In the column of the key, this reorders the rows.
        pairs = [(a, b) for a in places for b in {a - 1, a // 2} if 0 <= b < a]
        for a, b in some([(a, b) for a, b in pairs if rows[a][column] != rows[b][column]], 12):
            cells = (a, column, rows[b][column]), (b, column, rows[a][column])
            yield f"reorder {a} and {b} in {column}", with_cells(*cells)


def connect():
    database = sqlite3.connect(LOG / "log.db")
    database.execute("PRAGMA synchronous = OFF")
    return closing(database)


def tables():
    with connect() as database:
        names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: database.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names}


def put(table, rows):
    """False if the table's constraints rule these rows out."""
    try:
        with connect() as database, database:
            database.execute(f"DELETE FROM {table}")
            for row in rows:
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    except sqlite3.IntegrityError:
        return False
    return True


def test_each_change_to_each_table_is_caught_or_changes_nothing_that_is_read(history):
    expected, draw, counts, tried = list(readings_of_log()), random.Random(0), Counter(), set()
    assert sum(isinstance(each, str) for each in expected) <= 3  # Only the erased run is refused.
    for table, rows in (original := tables()).items():
        assert rows, f"this test puts nothing in {table}"
        for change, changed in changes_to(rows, len(rows[0]), draw):
            if not put(table, changed) or tables() == original:
                continue
            tried.add((table, change.split()[0]))
            if holds(LOG):
                counts["harmless"] += 1
                assert list(readings_of_log()) == expected, f"{table}: {change}"
            else:
                counts["caught"] += 1
                if EXHAUSTIVE or counts["caught"] % 12 == 0:
                    list(readings_of_log([draw.choice(RUNS)]))
        assert put(table, rows)
    assert holds(LOG)
    for table, rows in original.items():
        kinds = {"change", "delete", "insert", *(["reorder"] if len(rows) > 1 else [])}
        assert {kind for name, kind in tried if name == table} == kinds
    print(dict(counts))


@pytest.mark.parametrize("layer", ["file", "content"])
def test_each_flipped_byte_of_a_bundle_is_caught_or_changes_nothing_that_is_read(history, layer):
    succeed("export", run_id(WITH_GAP), "-o", path := "run.playhead")
    expected, draw, counts = list(readings_of(path)), random.Random(0), Counter()
    run = read_bundle(path)
    assert holds(path)
    assert not any(isinstance(each, str) for each in expected)
    data = unpacked(path) if layer == "content" else bytearray(Path(path).read_bytes())
    for offset in range(len(data)) if EXHAUSTIVE else [*range(28), *range(28, len(data), 29)]:
        changed = data.copy()
        changed[offset] ^= 1 << draw.randrange(8)
        repack(path, changed) if layer == "content" else Path(path).write_bytes(changed)
        if holds(path):
            counts["harmless"] += 1
            assert (read_bundle(path), list(readings_of(path))) == (run, expected), offset
        else:
            counts["caught"] += 1
            with pytest.raises(PlayheadError):
                read_bundle(path)
    print(dict(counts))


def keep_checkpoint(name):
    Path("kept").mkdir(exist_ok=True)
    (file := Path("kept", name)).write_text(succeed("checkpoint"))
    return file


def restore(copy):
    shutil.rmtree(LOG)
    shutil.copytree(copy, LOG)


def test_a_cut_tail_verifies_alone_and_is_caught_by_a_checkpoint_kept_elsewhere(history):
    earlier = keep_checkpoint("earlier")
    shutil.copytree(LOG, "copy")
    Writer(LOG).append(list(bodies_of(7)))
    later = keep_checkpoint("later")
    assert holds(LOG, checkpoints=["kept"])

    restore("copy")
    assert holds(LOG)
    assert holds(LOG, checkpoints=[earlier])
    assert not verify(LOG, checkpoints=[later]).intact
    assert command("verify", "--checkpoint", "kept")[0] == 1


@pytest.mark.parametrize("more", [(), (8,)], ids=["as long", "longer"])
def test_a_rewrite_by_the_keys_holder_is_caught_by_a_checkpoint_kept_elsewhere(history, more):
    shutil.copytree(LOG, "copy")
    Writer(LOG).append(list(bodies_of(7, "refund 4000")))
    kept = keep_checkpoint("kept")

    restore("copy")
    Writer(LOG).append([body for run in (7, *more) for body in bodies_of(run, "refund 40")])
    assert holds(LOG)
    assert b"4000" not in Log.open(LOG).read(run_id(7)).bodies[1]
    assert not verify(LOG, checkpoints=[kept]).intact
    assert command("verify", "--checkpoint", kept)[0] == 1


def test_a_log_begun_again_by_the_keys_holder_is_caught_by_a_checkpoint_kept_elsewhere(history):
    kept = keep_checkpoint("kept")
    shutil.rmtree(LOG)
    Writer(LOG).append([body for run in range(1, 9) for body in bodies_of(run)])
    assert holds(LOG)
    assert not holds(LOG, checkpoints=[kept])
