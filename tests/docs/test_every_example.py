"""Each example in the manual is tried by a test in this folder, or is listed here with a reason."""

import importlib
import re
from pathlib import Path

from tests.docs import pages
from tests.docs.shell import not_printed

# The page, and words that only that block of it holds.
NOT_RUN = {
    (
        "README.md",
        "make test",
    ): "It runs this suite, in which test_demo.py runs the demo.",
    (
        "docs/tutorial.md",
        "pip install",
    ): "It installs packages. test_tutorial.py starts the same script.",
    (
        "docs/guides/frameworks.md",
        "langgraph_agent.py",
    ): "It is slow, and tests/integrations/frameworks runs these commands on the same example.",
    (
        "docs/guides/production.md",
        "ARG COMMIT",
    ): "It needs a container engine. test_production.py runs the same command.",
    (
        "collector-config/README.md",
        "go run",
    ): "It needs a Collector. See `make test-collector`.",
}


def is_example(block):
    """Plain text is output or a diagram, unless it has a command in it."""
    has_command = re.search(r"^\$ |^playhead (?!run list )", block.text, re.M)
    return block.language not in ("text", "") or bool(has_command)


def tried():
    files = Path(__file__).parent.glob("test_*.py")
    modules = [importlib.import_module(f"tests.docs.{each.stem}") for each in files]
    tests = [x for each in modules for name, x in vars(each).items() if name.startswith("test_")]
    return {pages.block(*each) for test in tests for each in getattr(test, "examples", ())}


def test_every_example_is_tried_or_listed_and_none_is_both():
    listed = {pages.block(*each) for each in NOT_RUN}
    everything = {each for page in pages.PAGES for each in pages.blocks(page) if is_example(each)}
    neither = sorted(map(str, everything - tried() - listed))
    assert not neither, f"Give each of {neither} a test with @examples, or a reason in NOT_RUN."
    assert not tried() & listed


def test_shown_output_may_differ_in_ids_and_numbers_but_not_in_words_or_order():
    output = "Kept run 197b609a52e2 in 1.2 s.\nAnother line\n  3 files\n"
    assert not_printed(["Kept run dbe9e5f7770e in 40 ms.", "12 files"], output) is None
    assert not_printed(["Saved run dbe9e5f7770e in 40 ms."], output).startswith("Saved")
    assert not_printed(["3 files", "Another line"], output) == "Another line"


def test_shown_output_may_interleave_the_two_streams():
    assert not_printed(["Start", "Answer", "End"], "Start\nEnd\n", "Answer\n") is None
    assert not_printed(["End", "Answer", "Start"], "Start\nEnd\n", "Answer\n") == "Start"
