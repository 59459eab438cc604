"""Integrations as another package would add one: through an entry point."""

import json
import re
import sys
from pathlib import Path

import pytest

import playhead
from tests.support import witness
from tests.support.programs import PYTHON, cli, cli_json, python, write

LIBRARY = """
    import dataclasses, os, uuid
    __version__ = "1.0"

    class Pause(Exception):
        pass

    @dataclasses.dataclass
    class Message:
        text: str
        id: str = dataclasses.field(default_factory=lambda: str(uuid.UUID(bytes=os.urandom(16))))

    class Receipt:
        def __init__(self, text):
            self.text = text

    class Tool:
        def __init__(self, name, function):
            self.name, self.function = name, function

        def use(self, arguments):
            return Receipt(self.function(**arguments))
"""

INTEGRATION = """
    from playhead.integrations import UUID, Call, incidental_member, incidental_text, intercept

    def install(patches, kit):
        patches.on_undo(incidental_member("id", module="kit", value=UUID))
        patches.on_undo(incidental_text("kit_", "[0-9a-f]{8}"))

        @intercept(patches, kit.Tool, "use")
        def use(self, arguments):
            return Call(
                "tool", self.name, arguments,
                store=lambda receipt: receipt.text, rebuild=kit.Receipt, control_flow=(kit.Pause,),
            )
"""

PROGRAM = """
    import os, pathlib, sys, kit

    def refund(message, reference, order):
        pathlib.Path(os.environ["WITNESS"]).write_text("refund ")
        if sys.argv[1:] == ["pause"]:
            raise kit.Pause
        return "sent"

    arguments = {
        "message": kit.Message("Please."),
        "reference": f"see kit_{os.urandom(4).hex()}",
        "order": {"id": os.environ.get("ORDER", "0b9f6c52-6a0e-4a55-9d0c-3f1e5b7a9c11")},
    }
    receipt = kit.Tool("refund", refund).use(arguments)
    print(type(receipt).__name__, receipt.text)
"""


@pytest.fixture(autouse=True)
def kit(tmp_path, monkeypatch):
    write("site/kit.py", LIBRARY)
    write("site/playhead_kit.py", INTEGRATION)
    write("site/playhead_kit-1.dist-info/METADATA", "Name: playhead-kit\nVersion: 1\n")
    entry_points = "[playhead.integrations]\nkit = playhead_kit:install\n"
    write("site/playhead_kit-1.dist-info/entry_points.txt", entry_points)
    write("app.py", PROGRAM)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def record(*arguments, **options):
    done = cli("record", "--", PYTHON, "app.py", *arguments, **options)
    assert witness.seen() == ["refund"]
    return done


def upgrade_the_library(old, new):
    write("site/kit.py", LIBRARY.replace('"1.0"', '"2.0"').replace(old, new))


def test_a_tool_is_stubbed_and_only_invented_ids_do_not_count():
    record()
    first = playhead.load("last")
    record()
    assert playhead.load("last").digest == first.digest is not None
    assert json.loads(first.root.attributes["playhead.run.versions"])["kit"] == "1.0"
    shown = cli_json("show", "last")["nodes"][1]["input"]
    assert (len(shown["message"]["id"]), len(shown["reference"])) == (36, 16)

    assert cli("replay", "last").stdout == "Receipt sent\n"
    another = {"ORDER": "7c1d2e3f-6a0e-4a55-9d0c-3f1e5b7a9c11"}
    assert "order.id differs" in cli("replay", "last", status=1, env=another).stderr
    assert witness.seen() == []


def test_control_flow_is_no_failure_of_its_node():
    record("pause", status=1)
    [node] = playhead.load("last").select("tool")
    assert (node.state, node.failed) == ("raised", False)
    assert "kit.Pause" in cli("replay", "last").stderr


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def use(self, arguments):", "def use(self, given):\n            arguments = given"),
        ("self.name,", "self.title,"),
    ],
    ids=["as it goes in", "at a call"],
)
def test_a_hook_that_no_longer_fits_warns_once_marks_the_run_and_stops_replay(old, new):
    record()
    good = playhead.load("last").id
    upgrade_the_library(old, new)

    assert "does not fit kit 2.0" in cli("replay", good, status=1).stderr
    assert witness.seen() == []

    recorded = record()
    assert recorded.stdout == "Receipt sent\n"
    assert recorded.stderr.count("does not fit kit 2.0") == 1
    assert (
        "does not fit kit 2.0" in playhead.load("last").root.attributes["playhead.run.misfits"][0]
    )
    assert "Record it again" in cli("replay", "last", status=2).stderr
    assert witness.seen() == []


def test_a_setting_turns_an_integration_off_but_not_for_a_run_that_needs_it():
    record()
    off = {"PLAYHEAD_DISABLE": "kit"}
    assert "now disabled" in cli("replay", "last", status=2, env=off).stderr
    record(env=off)
    assert playhead.load("last").select("tool") == []


def test_an_integration_costs_nothing_until_its_library_is_imported():
    script = """
        import sys, playhead
        playhead.init()
        print(*sys.modules)
        import kit
        print("playhead_kit" in sys.modules)
    """
    before, after = python(write("lazy.py", script)).stdout.splitlines()
    assert [name for name in before.split() if re.search("kit|httpx|langchain|drivers", name)] == []
    assert after == "True"


def test_a_framework_tool_around_a_marked_function_is_one_node():
    write(
        "app.py",
        PROGRAM.replace("def refund", "import playhead\n    @playhead.tool\n    def refund"),
    )
    record()
    assert len(playhead.load("last").select("tool")) == 1
    cli("replay", "last", "--live", "tool:refund")
    assert witness.seen() == ["refund"]


def test_opentelemetry_instrument_switches_recording_on():
    command = Path(sys.executable).with_name("opentelemetry-instrument")
    silent = {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}
    done = python(command, PYTHON, "app.py", env=silent)
    assert done.stdout == "Receipt sent\n", done.stderr
    assert playhead.load("last").root.selector == "tool:refund#1"


def test_doctor_lists_libraries_the_log_and_the_key_and_changes_nothing(tmp_path, monkeypatch):
    from playhead.runtime.hook_table import FRAMEWORKS

    slow = [hook.switch for hook in FRAMEWORKS] + ["botocore", "aiohttp", "httpx2", "urllib3"]
    monkeypatch.setenv("PLAYHEAD_DISABLE", ",".join(slow))
    found = cli_json("doctor")
    statuses = {each["name"]: each["status"] for each in found["libraries"]}
    assert (statuses["kit"], statuses["httpx"], statuses["aiohttp"]) == (
        "hooked",
        "hooked",
        "disabled",
    )
    assert all(each["version"] for each in found["libraries"] if each["name"] == "urllib3")
    assert (found["log"]["exists"], found["log"]["key"]) == (False, None)
    assert not {".playhead", "config"} & {path.name for path in tmp_path.iterdir()}

    record()
    upgrade_the_library("def use(", "def apply(")
    report = cli("doctor", status=1).stdout
    assert "not hooked: the kit hook does not fit kit 2.0" in report
    assert str(tmp_path / ".playhead") in report
    assert playhead.load("last").signer in report
    assert "not a writable folder" in cli("doctor", "--log", "app.py/log", status=1).stdout
