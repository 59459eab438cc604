"""`verify --replay` and `verify --links`."""

import json

import httpx
import pytest

import playhead
from tests.cli.shop import edit, export_bundle, refund_ran, signer
from tests.support import witness
from tests.support.programs import PYTHON, cli, cli_json
from tests.support.server import chat


def steps(report):
    return {step["name"]: step["ok"] for step in report["steps"]}


def test_a_plain_verify_says_that_it_executed_nothing(runs):
    report = cli_json("verify")
    assert not {"replay", "links"} & steps(report).keys()
    assert "--replay" in " ".join(report["not_proven"])
    assert "--links" in " ".join(report["not_proven"])


def test_a_bundle_is_executed_again_and_changed_code_fails(runs):
    bundle = export_bundle(runs.agent)
    report = cli_json("verify", bundle, "--replay")
    (replay,) = report["replays"]
    assert steps(report)["replay"]
    assert replay["digest"] == replay["recorded_digest"] == playhead.load(runs.agent).digest
    edit("refund(amount))", "refund(amount * 100))")
    printed = cli("verify", bundle, "--replay", status=1).stdout
    assert "Divergence at tool:refund#1" in printed
    assert "does the same again in 1 run: the digests" not in printed
    assert not refund_ran()


def test_an_auditor_with_only_the_key_names_the_command(runs, stranger):
    verify = "verify", export_bundle(runs.agent), "--key", signer(), "--replay"
    edit("import sys", f"import sys; {witness.telling('imported')}")
    assert "Name the command" in cli(*verify, env=stranger, status=2).stdout
    assert witness.seen() == []
    edit(f"; {witness.telling('imported')}", "")
    done = cli(*verify, "--json", "--", PYTHON, "shop.py", "40", env=stranger)
    assert json.loads(done.stdout)["holds"]
    assert "notified" in done.stderr


def test_a_replay_that_lets_something_through_is_no_pass(runs):
    edit("import sys", f"import sys; {witness.telling('imported')}")
    report = cli_json("verify", "--replay", "--run", runs.agent, status=1)
    assert [each["verdict"] for each in report["replays"]] == ["unproven"]
    assert witness.seen() == ["imported"]


def test_a_replay_that_leaves_a_value_uncompared_holds_and_is_not_proven():
    program = "import playhead, threading; playhead.tool(lambda x: 1, name='t')(threading.Lock())"
    cli("record", "--", PYTHON, "-c", program)
    report = cli_json("verify", "--replay")
    [replay] = report["replays"]
    assert (replay["verdict"], "left uncompared" in replay["detail"]) == ("unproven", True)
    assert ["does the same again" in "".join(report[key]) for key in ("proven", "not_proven")] == [
        False,
        True,
    ]


def test_nothing_is_executed_for_a_signer_who_is_not_trusted(runs, stranger):
    command = PYTHON, "-c", witness.telling("ran")
    cli("verify", export_bundle(runs.agent), "--replay", "--", *command, env=stranger, status=1)
    assert witness.seen() == []
    cli("verify", export_bundle(runs.agent), "--replay", "--", *command, status=1)
    assert witness.seen() == ["ran"]


def test_each_run_of_a_log_is_executed_and_one_that_cannot_be_is_no_pass(runs):
    report = cli_json("verify", "--replay", status=2)
    verdicts = {each["run_id"]: each["verdict"] for each in report["replays"]}
    assert verdicts == {runs.failed: "equal", runs.block: "not_run", runs.agent: "equal"}
    assert (report["holds"], report["intact"]) == (False, True)
    report = cli_json("verify", "--replay", "--run", runs.agent[:8])
    assert "not named" in " ".join(report["not_proven"])


def test_a_command_needs_no_log_to_be_named_before_it(command):
    assert "1 of 1 run" in cli("verify", "--replay", "--", PYTHON, "shop.py", "40").stdout
    assert "--replay" in cli("verify", "--", PYTHON, "shop.py", status=2).stderr


def test_a_run_without_a_digest_proves_nothing(log):
    with playhead.run("gap"), playhead.off():
        playhead.tool(lambda: None, name="hidden")()
    assert "because of a gap" in cli("verify", "--replay", status=2).stdout


@pytest.mark.parametrize(("amount", "status"), [(40, 0), (4000, 1)])
def test_links_fail_a_log_that_is_intact(log, server, amount, status):
    call = {"id": "1", "type": "function"}
    call["function"] = {"name": "refund", "arguments": '{"amount": 40}'}
    server.respond = lambda request: chat(None, tool_calls=[call])
    with playhead.run("support"):
        body = {"model": "m", "messages": [{"role": "user", "content": "Refund me."}]}
        httpx.post(f"{server.url}/v1/chat/completions", json=body)
        playhead.tool(lambda amount: "sent", name="refund")(amount)
    report = cli_json("verify", "--links", status=status)
    assert (report["intact"], steps(report)["links"]) == (True, not status)
    assert ("tool:refund#1" in cli("verify", "--links", status=status).stdout) == bool(status)
