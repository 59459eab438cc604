"""The examples on replaying, trying a fix, isolation and faults."""

from pathlib import Path

import playhead
from tests.docs.examples import examples
from tests.support.programs import cli, save


def edit_app(old, new):
    save("app.py", Path("app.py").read_text().replace(old, new))


@examples("docs/guides/replay.md", same="The digests are equal", changed="Divergence at")
def test_the_command_replays_a_run_until_the_code_changes(same, changed, recording, server):
    server.stop()
    same.run_in_shell()
    edit_app('"temperature": 0.7', '"temperature": 0.2')
    changed.run_in_shell(status=1)
    cli("replay", "last", "--ignore", "temperature")


@examples("docs/guides/try-a-fix.md", fix="--live tool:refund")
def test_the_command_shows_what_a_fixed_tool_returns(fix, recording, server):
    server.stop()
    edit_app("LIMIT = 10_000", "LIMIT = 40")
    fix.run_in_shell()


@examples("docs/guides/replay.md", plain="replay.report.proven")
def test_the_same_call_replays_without_the_model(plain, app, recording, server):
    server.stop()
    replay = plain.run_with(playhead=playhead, support=app.support)["replay"]
    assert replay.result.digest == recording.digest


@examples("docs/guides/try-a-fix.md", fix='live="tool:refund"')
def test_a_fixed_tool_runs_against_the_recorded_model(fix, app, recording, server):
    server.stop()
    app.LIMIT = 40
    result = fix.run_with(playhead=playhead, support=app.support)["replay"].result
    assert [each.source for each in result.nodes[1:]] == ["recorded", "live", "stale"]


@examples("docs/guides/try-a-fix.md", fork="--save fork.json")
def test_a_fork_asks_the_real_model_from_the_override_on(fork, recording):
    fork.run_in_shell()
    result = playhead.load("fork.json")
    assert [each.source for each in result.nodes[1:]] == ["recorded", "override", "live"]
    assert result.output == "I could not."


@examples("docs/reference/isolation.md", tidy="def tidy")
def test_unmarked_files_and_programs_replay_with_no_effect(tidy):
    tidy.run_alone()
    assert playhead.load("last").select("process:mv")


@examples("docs/guides/faults.md", limited="rate_limit@llm#2")
def test_an_agent_that_retries_survives_a_rate_limit(limited, app, recording):
    report = limited.run_with(playhead=playhead, support=app.support)["replay"].report
    assert (report.injected, report.survived) == (("rate_limit@llm#2",), True)


@examples("docs/guides/faults.md", timeout="--fault timeout@tool:refund")
def test_an_agent_with_no_handler_does_not_survive_a_timeout(timeout, recording):
    [printed] = timeout.run_in_shell(status=1)
    assert "did not survive timeout@tool:refund#1" in printed


STOCK = """
    import playhead
    from app import ask

    @playhead.tool
    def stock():
        return {"left": 3}

    @playhead.agent
    def buy():
        try:
            ask([{"role": "user", "content": "Hi"}])
        except KeyError:
            print("No answer.")
        try:
            stock()
        except PermissionError:
            print("Locked out.")
        print(stock())
"""


@examples("docs/reference/faults.md", own="register_fault(", setting="fault_modules")
def test_faults_of_your_own_are_found_through_the_setting(own, setting, module, app, log):
    module("stock", STOCK).buy()
    own.save("shop_faults.py")
    setting.save("pyproject.toml")
    faults = ["--fault", "overloaded", "--fault", "locked", "--fault", "sold_out"]
    assert cli("replay", "last", *faults).stdout == "No answer.\nLocked out.\n{'left': 0}\n"
