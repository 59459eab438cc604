import json

import pytest

import playhead_semconv as semconv
from playhead_exporter.log import Log, erase, verify
from playhead_exporter.log.format.terms import Term, tag_term
from playhead_exporter.log.storage import queries
from playhead_exporter.log.writer import Writer
from tests.exporter.log.making import contents, failed_steps, node, root, run_id, sql, whole_run

STATUSES = "ok", "error", "incomplete"


def tagged(**tags):
    return {semconv.RUN_TAGS: json.dumps(tags)}


def runs_of(folder, user):
    found = Log.open(folder).newest(STATUSES, range(2**63), [{tag_term("user", user)}])
    return [int(run.id[:2], 16) for run in found]


@pytest.fixture
def writer(folder):
    writer = Writer(folder)
    writer.append(whole_run(1, extra=tagged(user="annabel")))
    writer.append(whole_run(2, extra=tagged(user=["annabel", 7, "\ud800"])))
    writer.append(whole_run(3, extra=tagged(user=7) | {semconv.RUN_LINK: run_id(2)}))
    return writer


def test_a_run_is_found_by_each_value_of_its_latest_tags(folder, writer):
    writer.append([node(4, 0, state="open", extra=tagged(user="early"))])
    assert runs_of(folder, "early") == [4]
    writer.append([root(4, 1, extra=tagged(user="late"))])
    found = [runs_of(folder, user) for user in ("annabel", "7", "\ud800", "early", "late")]
    assert found == [[2, 1], [3, 2], [2], [], [4]]
    assert verify(folder).intact


def test_a_common_tag_is_left_to_the_walk_from_the_newest_run(folder, writer, monkeypatch):
    monkeypatch.setattr(queries, "_MOST_LOOKED_UP", 2)
    assert (runs_of(folder, "7"), runs_of(folder, "\ud800")) == ([3, 2, 1], [2])


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM terms WHERE run = 1",
        "DELETE FROM terms WHERE name = CAST('playhead.run.link' AS BLOB)",
        "UPDATE terms SET run = 3 WHERE run = 1",
        "UPDATE terms SET value = CAST(value AS TEXT)",
        "INSERT INTO terms VALUES (x'00', x'00', 1)",
        "UPDATE runs SET linked = 2 WHERE run = 1",
        "DROP TABLE terms",
        "PRAGMA user_version = 1",
    ],
)
def test_verify_notices_an_index_that_hides_or_adds_a_run(folder, writer, edit):
    sql(folder, edit)
    assert "index" in failed_steps(verify(folder))


def test_erasing_takes_the_values_out_of_the_index(folder, writer):
    erase(folder, [run_id(1), run_id(2)])
    assert (runs_of(folder, "annabel"), runs_of(folder, "7")) == ([], [3])
    assert not any(b"annabel" in data for data in contents(folder).values())
    assert verify(folder).intact


def test_a_database_of_version_1_is_searched_and_gets_the_index_with_its_next_entry(folder, writer):
    indexed, link = sql(folder, "SELECT * FROM terms"), Term(semconv.RUN_LINK, run_id(2))
    sql(folder, "DROP TABLE terms")
    sql(folder, "PRAGMA user_version = 1")
    assert runs_of(folder, "annabel") == [3, 2, 1]
    assert [run.id for _, run in Log.open(folder).with_terms([link])] == [run_id(3)]
    assert verify(folder).intact
    Writer(folder).append([node(4, 1)])
    assert sql(folder, "SELECT * FROM terms") == indexed
    assert verify(folder).intact
