"""What the manual points to exists."""

import os
import re
from urllib.parse import unquote, urlsplit

import pytest
import typer.main
import yaml

from playhead.cli import app
from tests.docs import pages
from tests.support.programs import write
from tests.support.shared import REPOSITORY

PLAYHEAD = typer.main.get_command(app)
# The formats' first lines end in their version, and `help` is another spelling of `--help`.
COMMAND = re.compile(r"playhead (?!help |.* v\d+$)")


def broken_links(page):
    broken = []
    for link in pages.links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        file = REPOSITORY / page
        if url.path:
            file = file.parent / unquote(url.path)
        anchors = pages.anchors(file) if file.is_file() and file.suffix == ".md" else ()
        if not file.exists() or (url.fragment and unquote(url.fragment) not in anchors):
            broken.append(link)
    return broken


def unknown_words(line):
    """The command or the flags that `playhead` does not have, in a line that begins with it."""
    command, words = PLAYHEAD, line.split(" -- ")[0].split()[1:]
    while words and hasattr(command, "commands") and re.fullmatch(r"[a-z]+", words[0]):
        if words[0] not in command.commands:
            return words[:1]
        command = command.commands[words.pop(0)]
    known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    return [each for each in words if re.match(r"--?\w", each) and each not in {*known, "--help"}]


@pytest.mark.parametrize("page", pages.PAGES)
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    assert broken_links(page) == []


def test_the_index_links_to_every_page():
    linked = {f"docs/{each}" for each in pages.links("docs/README.md")}
    assert {each for each in pages.PAGES if each.startswith("docs/")} - linked == {"docs/README.md"}


def test_a_missing_file_image_or_heading_is_noticed():
    write("other.md", "# The `one` thing, again\n\n## Twice\n\n## Twice\n\n```sh\n# Comment\n```\n")
    sound = ["other.md#the-one-thing-again", "other.md#twice-1", "#here", "https://example.com/#x"]
    broken = ["gone.md", "other.md#twice-2", "other.md#comment", "#twice"]
    cells = " | ".join(f"[a\\|b]({each})" for each in sound + broken)
    write("page.md", f"# Here\n\n| {cells} |\n{'|---' * 8}|\n\n![A view](gone.png)\n")
    assert broken_links(os.path.abspath("page.md")) == [*broken, "gone.png"]


@pytest.mark.parametrize("page", pages.PAGES)
def test_a_command_in_running_text_has_only_real_flags(page):
    lines = filter(COMMAND.match, pages.code_spans(page))
    assert {line: unknown for line in lines if (unknown := unknown_words(line))} == {}


def test_the_workflow_for_github_parses_and_has_only_real_flags():
    workflow = yaml.safe_load((REPOSITORY / "examples/github/gate.yml").read_text())
    [line] = filter(COMMAND.match, (x.get("run", "") for x in workflow["jobs"]["gate"]["steps"]))
    assert unknown_words(line) == []


def test_an_unknown_command_or_flag_is_noticed():
    assert unknown_words("playhead rewind last") == ["rewind"]
    assert unknown_words("playhead keys rotate --to FILE --all") == ["--all"]
    assert unknown_words("playhead record --per-agent -- python -u app.py") == []
