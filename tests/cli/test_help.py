"""`--help` is enough to work from."""

import contextlib
import io
import re
import shlex

import pytest
import typer.main

from playhead.cli import app
from playhead.replayer.faults.table import BUILT_IN
from tests.support.programs import cli, python, write
from tests.support.shared import REPOSITORY

ROOT = typer.main.get_command(app)


def _walk(name, each):
    yield name, each
    for word, below in getattr(each, "commands", {}).items():
        yield from _walk(f"{name} {word}".strip(), below)


COMMANDS = dict(_walk("", ROOT))
every_command = pytest.mark.parametrize("name", COMMANDS)


def help_of(name):
    with contextlib.redirect_stdout(output := io.StringIO()):
        assert ROOT.main([*name.split(), "--help"], "playhead", standalone_mode=False) == 0
    return output.getvalue()


def flags_of(name):
    options = [each for each in COMMANDS[name].params if each.param_type_name == "option"]
    return {flag for each in options for flag in (*each.opts, *each.secondary_opts)}


def parse(words):
    """The name of the command that these words would run. It raises if they would not."""
    name = next(x for x in (" ".join(words[:2]), words[0]) if x in COMMANDS)
    COMMANDS[name].make_context(name, words[len(name.split()) :])
    return name


@every_command
def test_every_argument_and_option_is_explained(name):
    text = " ".join(help_of(name).split())
    for each in COMMANDS[name].params:
        assert each.help, each.name
        assert each.help.endswith(".")
        assert each.help in text
        assert getattr(each, "is_flag", False) or each.metavar, each.name
    assert flags_of(name) <= set(re.findall(r"-[\w-]+", text))
    assert text.count("-- CMD...") != 1  # If the usage line has it, something explains it.
    assert "Exit status: " in text


@every_command
def test_every_example_parses(name):
    examples = re.findall(r"^    playhead (.*?)(?: > \S+)?$", help_of(name), re.M)
    assert examples
    for example in examples:
        assert parse(shlex.split(example, comments=False)) == name or not name


@pytest.mark.parametrize("line", ["replay last --lve tool", "export last", "runs --limit many"])
def test_a_wrong_example_would_not_parse(line):
    with pytest.raises(Exception, match=r"--lve|(?i:output)|integer"):
        parse(line.split())


@every_command
def test_help_is_plain_text_of_80_columns_and_names_real_pages(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text = help_of(name)
    assert text.isascii()
    assert all(len(line) <= 80 and line.isprintable() for line in text.splitlines())
    assert all((REPOSITORY / page).is_file() for page in re.findall(r"docs/[\w/-]+\.md", text))


def test_the_first_page_lists_every_command_once():
    listed = re.findall(r"^  ([a-z]+)  +[A-Z]", help_of(""), re.M)
    assert sorted(listed) == sorted(ROOT.commands)


def test_help_keeps_brackets_and_says_what_repeats():
    assert "[tool.playhead]" in help_of("")
    assert "[tool.playhead.gate]" in help_of("gate")
    assert "Only runs with this tag. Repeatable." in help_of("runs")


@pytest.mark.parametrize(("words", "needed"), [("--help", ""), ("keys rotate --help", "keys")])
def test_only_the_command_that_is_named_is_imported(words, needed):
    script = """
        import atexit, sys
        from playhead.cli import main

        atexit.register(lambda: print(*sys.modules, file=sys.stderr))
        main()
    """
    loaded = python(write("script.py", script), *words.split()).stderr
    assert re.findall(r"playhead\.cli\.commands\.(\w+)", loaded) == needed.split()


def test_replay_names_every_kind_of_fault():
    assert {kind.name for kind in BUILT_IN} <= set(re.findall(r"\w+", help_of("replay")))


@pytest.mark.parametrize("words", ["keys rotate -h", "help keys rotate"])
def test_there_are_other_ways_to_ask(words):
    assert cli(*words.split()).stdout == help_of("keys rotate")
