"""The examples of the pages on what is recorded, and how."""

import ast
import os
import re
import tomllib
from pathlib import Path

import playhead
from playhead.runtime import settings
from playhead_exporter.redact import personal_data_in
from tests.docs.examples import examples
from tests.support.programs import cli, write


@playhead.tool
def echo(value):
    return value


def stored(value):
    echo(value)
    return playhead.load("last").output


@examples("docs/guides/record.md", block='playhead.run("nightly"')
def test_a_block_is_a_run_with_its_tags_state_notes_and_checks(block):
    block.run_alone()
    recording = playhead.load("last", log="runs")
    assert (recording.name, recording.status, recording.tags) == ("nightly", "ok", {"task": 7})
    assert recording.select("state:memory")[0].output == {"refunded": []}
    assert [name for name, _ in recording.root.notes] == ["plan"]
    assert recording.root.checks == [("not refunded yet", True)]


@examples("docs/guides/record.md", command="$ playhead record")
def test_a_command_is_one_run(command, app):
    command.run_in_shell()
    assert playhead.load("last").name == "app.py"


@examples("docs/guides/record.md", marked='exclude=["db"]')
def test_a_tool_with_an_excluded_argument_replays_from_its_script(marked):
    marked.run_alone()
    [call] = playhead.load("last").select("tool:refund")
    assert (call.input, call.output) == ({"order": "A-1042", "amount": 40}, "sent")
    assert "The digests are equal" in cli("replay", "last").stderr


@examples("docs/guides/other-tracers.md", exporter="SigningSpanExporter(")
def test_any_provider_s_trace_becomes_a_signed_run(exporter):
    exporter.run_with()
    recording = playhead.load("last")
    assert (recording.name, recording.foreign, recording.digest) == ("checkout", True, None)
    assert recording.signer


@examples("docs/guides/record.md", table="[tool.playhead]")
def test_the_settings_are_read(table):
    table.save("pyproject.toml")
    found = settings.resolve()
    assert (found.log, found.skip) == (Path.cwd() / "var/runs", ("*/oauth/token",))
    assert set(found.redact.names) == {"credentials", "email", "card"}


@examples("docs/reference/values.md", registration="playhead.register_type(")
def test_a_registered_type_comes_back(registration, log):
    money = registration.run_with()["Money"](4000, "EUR")
    assert vars(stored(money)) == {"cents": 4000, "currency": "EUR"}


@examples("docs/reference/entropy.md", ticket="def open_ticket")
def test_a_uuid_and_the_time_are_served_again(ticket):
    ticket.run_alone()
    assert ", opened at " in playhead.load("last").output


@examples("docs/guides/inspect.md", reading='call.input["body"]')
def test_a_model_call_has_its_bodies_and_its_tokens(reading, recording):
    found = reading.run_with(playhead=playhead)
    assert found["asked"][0] == {"role": "user", "content": "Where is my money?"}
    assert (found["answer"], found["tokens"]) == ("I refunded 4000 EUR.", 11)


@examples("docs/guides/redact.md", rules='"field:customer.address"', shown="$ playhead show")
def test_the_rules_remove_personal_data(rules, shown):
    rules.run_with()
    playhead.flush()
    shown.run_in_shell()
    customer = {"address": "12 High Street", "says": "I am ann@shop.com, on +44 20 7946 0958"}
    found = stored({"customer": customer})["customer"]
    assert found["address"].startswith("redacted-")
    assert personal_data_in(found) == {}


@examples("docs/reference/redaction.md", function="def without_staff")
def test_what_a_function_changes_becomes_a_pseudonym(function):
    function.run_with()
    assert re.fullmatch(r"Ask redacted-\S+ today", stored("Ask Ann today"))


@examples("docs/reference/redaction.md", count="personal_data_in(")
def test_personal_data_is_counted_as_the_comment_says(count):
    *_, call, comment = count.block.text.splitlines()
    assert eval(call, count.run_with()) == ast.literal_eval(comment.removeprefix("# "))


KIT = """
    class Pause(Exception):
        pass

    class Tool:
        name = "refund"

        def use(self, arguments):
            print("It ran.")
            return "sent"
"""


@examples("docs/guides/write-an-integration.md", project="entry-points", hook="def install(")
def test_an_integration_makes_a_library_s_tool_a_stub(project, hook):
    # What an installer makes of the table.
    table = tomllib.loads(Path(project.save("site/pyproject.toml")).read_text())
    [(group, entries)] = table["project"]["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    write("site/playhead_kit-1.dist-info/entry_points.txt", "\n".join(lines))
    write("site/playhead_kit-1.dist-info/METADATA", "Name: playhead-kit\nVersion: 1\n")
    hook.save("site/playhead_kit.py")
    write("site/kit.py", KIT)
    write("app.py", "import kit; print(kit.Tool().use({'order': 7}))")
    installed = {"PYTHONPATH": os.path.abspath("site")}

    assert cli("record", "--", "python", "app.py", env=installed).stdout == "It ran.\nsent\n"
    assert cli("replay", "last", env=installed).stderr.count("Calls: 1 recorded") == 1
