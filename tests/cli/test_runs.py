import playhead
from tests.cli.shop import export_bundle
from tests.support.programs import cli, cli_json


def ids(*arguments, **options):
    return [run["id"] for run in cli_json(*arguments, **options)]


def test_runs_are_listed_newest_first(runs):
    listed = cli_json("runs")

    assert [(run["id"], run["name"], run["status"]) for run in listed] == [
        (runs.agent, "support", "ok"),
        (runs.block, "evening", "ok"),
        (runs.failed, "support", "error"),
    ]
    assert [run["digest"] for run in listed] == [playhead.load(run["id"]).digest for run in listed]


def test_the_table_has_a_line_for_each_run(runs):
    heading, *rows = (line.split() for line in cli("runs").stdout.splitlines())

    assert heading[0] == "RUN"
    assert [row[0] for row in rows] == [runs.agent[:12], runs.block[:12], runs.failed[:12]]
    assert rows[1][-2:] == ["evening", "task=7"]


def test_failed_is_applied_before_the_limit(runs):
    assert ids("runs", "--failed", "--limit", "1") == [runs.failed]


def test_fifty_runs_are_listed_unless_more_are_asked_for(log):
    for number in range(51):
        playhead.tool(abs)(number)
    playhead.flush()

    assert (len(ids("runs")), len(ids("runs", "--limit", "60"))) == (50, 51)


def test_an_empty_log_is_an_empty_list(log):
    assert ids("runs") == []
    assert "no runs yet" in cli("runs").stderr


def test_a_bundle_lists_its_own_run_only(runs):
    assert ids("runs", export_bundle(runs.block)) == [runs.block]


def test_the_log_is_named_by_a_flag_or_else_by_the_environment(runs, tmp_path):
    (tmp_path / ".playhead").rename("moved")

    assert len(ids("runs", env={"PLAYHEAD_LOG": "moved"})) == 3
    assert len(ids("--log", "moved", "runs", env={"PLAYHEAD_LOG": "absent"})) == 3
