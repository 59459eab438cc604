from pathlib import Path

import pytest

import playhead
from tests.cli.shop import edit, refund_ran
from tests.support.programs import PYTHON, cli, cli_json, python, write

EQUAL = "The digests are equal"
GUARDRAIL = ('f"sent {amount}"', '"refused for now"')


def stored():
    return Path(".playhead/log.db").read_bytes()


def test_the_stored_command_runs_again_with_no_tool_run_and_no_change_to_the_log(command):
    before = stored()

    done = cli("replay", "last")

    assert done.stdout == "notified\n"
    assert f"{EQUAL}: {playhead.load('last').digest}" in done.stderr
    assert not refund_ran()
    assert stored() == before


def test_json_is_alone_on_standard_output_and_save_writes_the_result(command):
    report = cli_json("replay", "last", "--save", "result.json")

    digest = playhead.load("last").digest
    assert (report["holds"], report["proven"], report["divergence"]) == (True, True, None)
    assert report["digest"] == report["recorded_digest"] == digest
    assert playhead.load("result.json").digest == digest


@pytest.mark.parametrize(
    ("file", "start", "define", "call"),
    [
        ("bin/app.py", ["bin/app.py"], "def", "ask(2)"),
        ("store/app.py", ["-m", "store.app"], "def", "ask(2)"),
        ("app.py", ["app.py"], "async def", "asyncio.run(ask(2))"),
    ],
    ids=["script", "package", "async"],
)
def test_an_entry_point_is_imported_and_called_with_the_recorded_input(file, start, define, call):
    program = f"""
        import asyncio, playhead

        @playhead.agent
        {define} ask(number):
            print("asked", number)

        if __name__ == "__main__":
            print("main")
            playhead.init()
            {call}
    """
    write("store/__init__.py", "")
    write(file, program)
    assert python(*start).stdout == "main\nasked 2\n"

    done = cli("replay", "last")

    assert done.stdout == "asked 2\n"
    assert EQUAL in done.stderr


def test_an_entry_point_that_is_gone_cannot_be_replayed(runs):
    Path("shop.py").unlink()

    said = cli("replay", runs.agent, status=2).stderr

    assert "shop:support cannot be imported" in said
    assert "Change to the folder" in said


def test_a_script_that_calls_its_agent_on_import_needs_a_command_and_is_no_divergence():
    program = """
        import playhead

        @playhead.agent
        def ask(number): ...

        playhead.init()
        ask(2)
    """
    python(write("app.py", program))

    said = cli("replay", "last", status=2).stderr
    assert "app:ask is called as its module is imported" in said
    assert "Divergence" not in said
    assert "is called as its module is imported" in cli("verify", "--replay", status=2).stdout
    done = python("-c", "import playhead; playhead.replay('last').run()")
    assert "is called as its module is imported" in done.stderr.splitlines()[-1]

    assert EQUAL in cli("replay", "last", "--", PYTHON, "app.py").stderr


def test_a_run_block_needs_a_command(runs):
    assert "-- python app.py" in cli("replay", runs.block, status=2).stderr

    code = "import playhead, shop\nwith playhead.run('evening', tags={'task': 7}): shop.refund(5)"
    assert EQUAL in cli("replay", runs.block, "--", PYTHON, "-c", code).stderr
    assert not refund_ran()


def test_a_divergence_names_the_node_and_the_change(command):
    edit("refund(amount))", "refund(amount * 100))")

    report = cli_json("replay", "last", status=1)

    assert (report["holds"], report["proven"]) == (False, False)
    for part in ("tool:refund#1", "shop.py:", "4000", "--match order"):
        assert part in report["divergence"]["message"]
    assert not refund_ran()


def test_a_named_command_replaces_the_stored_one(command):
    said = cli("replay", "last", "--", PYTHON, "shop.py", "41", status=1).stderr

    assert "Divergence at agent:support#1" in said
    assert "41" in said


def test_live_runs_a_tool_and_strict_matching_reports_what_follows(command):
    edit(*GUARDRAIL)

    said = cli("replay", "last", "--live", "tool:refund", status=1).stderr

    assert refund_ran()
    assert "Divergence at tool:notify#1" in said
    assert "tool:refund#1 ran live" in said


def test_match_order_serves_stale_answers_and_proves_nothing(command):
    edit(*GUARDRAIL)

    report = cli_json("replay", "last", "--live", "tool:refund", "--match", "order")

    tools = [(node["source"], node["output"]) for node in report["result"]["nodes"][2:]]
    assert tools == [("live", "refused for now"), ("stale", "notified")]
    assert (report["holds"], report["proven"]) == (True, False)


def test_ignore_leaves_a_node_out_of_the_comparison(command):
    edit("notify(refund(amount))", "notify(refund(amount) + ' today')")

    done = cli("replay", "last", "--ignore", "tool:notify")

    assert f"{EQUAL}, less what was left out" in done.stderr


def test_reproducing_an_agents_failure_is_a_success(runs):
    said = cli("replay", runs.failed).stderr

    assert "The recorded failure was reproduced: ValueError: a negative refund" in said


def test_an_exit_status_must_be_the_recorded_one():
    cli("record", "--", PYTHON, write("app.py", "exit(3)"), status=3)
    assert "reproduced: exit status 3" in cli("replay", "last").stderr

    write("app.py", "exit(0)")
    assert (
        "The exit status is 0. In the recording it was 3." in cli("replay", "last", status=1).stderr
    )


def test_a_set_keeps_its_order():
    program = write("app.py", "print(*set('abcdefghijklmnopqrstuvwxyz'))")
    recorded = cli("record", "--", PYTHON, program, env={"PYTHONHASHSEED": "random"})

    assert cli("replay", "last", env={"PYTHONHASHSEED": "0"}).stdout == recorded.stdout


def test_no_api_key_is_needed(server):
    program = """
        import openai
        answer = openai.OpenAI().chat.completions.create(model="m", messages=[])
        print(answer.choices[0].message.content)
    """
    account = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "the-real-key"}
    cli("record", "--", PYTHON, write("app.py", program), env=account)
    server.stop()

    assert cli("replay", "last", env={"OPENAI_BASE_URL": f"{server.url}/v1"}).stdout == "Hello.\n"


def test_an_unknown_way_of_matching_is_refused():
    said = cli("replay", "last", "--match", "loose", status=2).stderr

    assert '--match is "strict" or "order"' in said
