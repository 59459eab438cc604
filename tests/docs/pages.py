"""Reads the manual: its pages, and their fenced blocks, links and anchors."""

import functools
from dataclasses import dataclass

from markdown_it import MarkdownIt

from tests.support.shared import REPOSITORY

PAGES = (
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "collector-config/README.md",
    "examples/service/README.md",
    *sorted(each.relative_to(REPOSITORY).as_posix() for each in REPOSITORY.glob("docs/**/*.md")),
)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


@functools.cache
def _tokens(file):
    return MarkdownIt("commonmark").enable("table").parse(file.read_text("utf-8"))


def _inline(page, *types):
    children = (child for token in _tokens(REPOSITORY / page) for child in token.children or ())
    return [each for each in children if each.type in types]


def blocks(page):
    fences = (each for each in _tokens(REPOSITORY / page) if each.type == "fence")
    return [Block(page, each.map[0] + 1, each.info.strip(), each.content) for each in fences]


def block(page, words):
    """The one block of a page that holds these words."""
    found = [each for each in blocks(page) if words in each.text]
    assert len(found) == 1, f"{len(found)} blocks of {page} hold {words!r}, and one must."
    return found[0]


def links(page):
    """Where each link and image leads."""
    found = _inline(page, "link_open", "image")
    return [each.attrs.get("href", each.attrs.get("src")) for each in found]


def code_spans(page):
    return [each.content for each in _inline(page, "code_inline")]


def anchors(file):
    """Return the anchors that GitHub gives to the headings. It numbers one that repeats."""
    tokens, found = _tokens(file), []
    for place, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(each.content for each in tokens[place + 1].children).lower()
            found.append("".join(x for x in title if x.isalnum() or x in " -_").replace(" ", "-"))
    repeats = {f"{each}-{n}" for each in found for n in range(1, found.count(each))}
    return {*found, *repeats}
