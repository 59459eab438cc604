"""docs/reference/commands.md has every command, flag and key, and nothing that is not real."""

import json
import re

import pytest

import playhead
from playhead.analysis.gate.rules import GateRules
from playhead.analysis.vary.plan import DEFAULT_CAP
from playhead.runtime.hook_table import switches
from tests.cli.test_help import COMMANDS, flags_of, help_of
from tests.support.commands import command
from tests.support.shared import REPOSITORY

PAGE = REPOSITORY / "docs/reference/commands.md"
_, SHARED, *_PARTS = re.split(r"^## ", PAGE.read_text(), flags=re.M)
SECTIONS = dict(part.split("\n", 1) for part in _PARTS)


def tabled_flags(text):
    cells = re.findall(r"^\| (`-.*?) \|", text, re.M)
    return {flag for cell in cells for flag in re.findall(r"`(--?\w[\w-]*)", cell)}


def test_there_is_a_section_for_each_command_and_no_other():
    assert SECTIONS.keys() == COMMANDS.keys() - {""}
    assert tabled_flags(SHARED) == flags_of("") | {"--json"}


@pytest.mark.parametrize("name", SECTIONS)
def test_a_section_has_the_usage_and_the_flags_of_its_command(name):
    shared = {"--json"} if name == "gate" else {"--json", "--log"}
    assert tabled_flags(SECTIONS[name]) | shared == flags_of(name)
    usage = help_of(name).splitlines()[0].removeprefix("Usage: ").removesuffix(" [COMMAND]")
    if flags_of(name) == shared:
        usage = usage.removesuffix(" [OPTIONS]")
    assert f"`{usage}`" in SECTIONS[name]


def test_the_defaults_that_are_stated_are_the_real_ones():
    real = {("gate", name): getattr(GateRules(), name) for name in ("min_score", "min_coverage")}
    real |= {("gate", name): getattr(GateRules(), name) for name in ("seed", "limit", "timeout")}
    for (name, option), value in {**real, ("vary", "max_calls"): DEFAULT_CAP}.items():
        (found,) = (each for each in COMMANDS[name].params if each.name == option)
        assert found.show_default == f"{value:g}"
        assert re.search(rf"`{found.opts[0]} \w+` \| {value:g} \|", SECTIONS[name])


@playhead.llm
def model(prompt):
    return "Hello."


@pytest.mark.parametrize(
    "line",
    [
        *("doctor", "runs", "show last", "view -o page.html", "stats", "diff last last"),
        *("vary last --dry-run", "keep last hello -- python app.py", "export last -o run"),
        *("verify", "checkpoint", "keys", "keys rotate", "erase last --dry-run"),
    ],
)
def test_a_section_has_the_keys_of_its_json(line, log, monkeypatch):
    model("Hi")
    playhead.flush()
    monkeypatch.setenv("PLAYHEAD_DISABLE", ",".join(switches()))
    name = line if line in SECTIONS else line.split()[0]
    output = command(*name.split(), "--json", *line.split()[len(name.split()) :])[1]
    printed = json.loads(output[re.search(r"^[\[{]", output, re.M).start() :])
    stated = re.search(r"^- \*\*JSON(.*?)(?=^ *- |\Z)", SECTIONS[name], re.M | re.S)[1]
    assert set(re.findall(r"`(\w+)`", stated)) == set(
        printed[0] if isinstance(printed, list) else printed
    )
