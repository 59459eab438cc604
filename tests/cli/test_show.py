import json

import playhead
from tests.support.programs import cli, cli_json


def test_a_run_is_a_tree_with_inputs_and_outputs(runs):
    lines = cli("show", "last").stdout.splitlines()

    assert lines[0] == f"run {runs.agent}  ok  3 nodes"
    tree = lines[lines.index("") + 1 :]
    assert [line.split("#")[0] for line in tree] == [
        "agent:support",
        "│ → amount=40",
        '│ ← "notified"',
        "├─ tool:refund",
        "│    → amount=40",
        '│    ← "sent 40"',
        "└─ tool:notify",
        '     → text="sent 40"',
        '     ← "notified"',
    ]


def test_json_gives_the_run_and_its_nodes_in_order_of_starting(runs):
    shown = cli_json("show", runs.agent[:10])

    assert (shown["id"], shown["name"], shown["status"]) == (runs.agent, "support", "ok")
    assert shown["digest"] == playhead.load(runs.agent).digest
    fields = ("selector", "kind", "name", "input", "output", "error")
    assert [[node[field] for field in fields] for node in shown["nodes"]] == [
        ["agent:support#1", "agent", "support", {"amount": 40}, "notified", None],
        ["tool:refund#1", "tool", "refund", {"amount": 40}, "sent 40", None],
        ["tool:notify#1", "tool", "notify", {"text": "sent 40"}, "notified", None],
    ]
    assert shown["nodes"][1]["attributes"]["gen_ai.tool.name"] == "refund"


def test_a_selector_shows_those_nodes_in_full(runs):
    (node,) = json.loads(cli("show", "last", "tool:refund").stdout)

    assert (node["parent"], node["output"]) == ("agent:support#1", "sent 40")


def test_a_failed_run_is_shown_with_its_error(runs):
    assert "✗ ValueError: a negative refund" in cli("show", runs.failed).stdout


def test_recorded_terminal_escapes_and_markup_stay_text(log):
    text = "\x1b]0;title\x07\x1b[2J\x9b31m\r[bold]plain[/bold]"

    @playhead.tool(name=f"echo{text}")
    def echo(said):
        raise RuntimeError(said)

    with playhead.run(f"run{text}", tags={text: text}):
        try:
            echo(text)
        except RuntimeError:
            pass

    for arguments in (["show", "last"], ["show", "last", "tool"], ["runs"]):
        printed = cli(*arguments).stdout
        assert "[bold]plain[/bold]" in printed
        assert printed.replace("\n", "").isprintable()


def test_provenance_leads_from_the_output_to_the_tool_result(log):
    look = playhead.tool(lambda: "The parcel left Leeds on Monday.", name="look")
    playhead.agent(lambda: f"Good news: {look()}", name="support")()
    assert "← tool:look#1" in cli("show", "last", "--provenance").stdout
    (found,) = cli_json("show", "last", "--provenance")["provenance"]
    assert [feed["selector"] for feed in found["feeds"]] == ["tool:look#1"]
