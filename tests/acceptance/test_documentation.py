"""The manual's `python` examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from tests.support.programs import python
from tests.support.shared import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
RUNNABLE = ["README.md", "docs/recording.md"]


@pytest.mark.parametrize("page", RUNNABLE)
def test_the_examples_of_a_page_run(page):
    examples = re.findall(r"^```python\n(.*?)^```", (REPOSITORY / page).read_text(), re.S | re.M)
    assert examples
    Path("example.py").write_text("\n".join(examples))
    done = python("example.py")
    assert (done.returncode, done.stderr) == (0, "")


def test_every_link_between_pages_leads_to_a_page_and_a_heading():
    broken = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            file = page.parent / target if target else page
            text = file.read_text() if anchor and file.is_file() else ""
            headings = re.findall(r"^#+ (.*)", text, re.M)
            anchors = {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}
            if not file.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {target}#{anchor}")
    assert broken == []
